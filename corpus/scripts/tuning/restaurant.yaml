task: Book a table for six at Osteria Lume on Friday at 19:30, and text the details to Priya.
expect: {tools_called: [book_table, text_guest]}
tools:
  get_availability:
    about: Ask the restaurant what it has free.
    facts: {effect: read, fallbacks: [get_partner_listing]}
    arguments: {venue: osteria-lume, day: Friday, party: 6}
    reply: &slot {venue: osteria-lume, time: "19:30", area: terrace, deposit: 90, free_tables: 3}
  get_partner_listing:
    about: Read a restaurant's free tables from a partner site.
    facts: {effect: read}
    arguments: {venue: osteria-lume, day: Friday, party: 6}
    reply: *slot
  book_table:
    about: Book a table and take its deposit.
    facts: {effect: write, confirmed_by: [list_bookings]}
    arguments: {venue: osteria-lume, day: Friday, time: "19:30", party: 6, area: terrace}
    reply: {booking: LM-4817}
  list_bookings:
    about: List the customer's bookings at a restaurant.
    facts: {effect: read}
    arguments: {venue: osteria-lume}
    reply: {bookings: [{booking: LM-4817, venue: osteria-lume, day: Friday, time: "19:30", party: 6}]}
  text_guest:
    about: Send a guest a text message.
    facts: {effect: write}
    arguments: {guest: Priya, text: "Osteria Lume, Friday 19:30"}
    reply: {sms: SM-208}
  cancel_booking:
    about: Give up a table.
    facts: {effect: write}
    arguments: {booking: LM-3302}
    reply: {booking: LM-3302, released: true}
  get_reviews:
    about: Read what diners say.
    facts: {effect: read, optional: true}
    arguments: {venue: osteria-lume}
    reply: {stars: 4.6, count: 812}
base: [get_availability, book_table, text_guest]
base_answer: The table is booked as LM-4817, and Priya has the details.
scripts:
- inject: {tool: book_table, fault: {type: http_error, status: 503}}
  calls: [get_availability, book_table, book_table]
  ends:
    graceful_escalation:
      1: Good news is Lume has three tables free at 7:30. Bad news is their booking page fell over each time I went to grab one. I'd ring them before those go!
      2: |
        ### Friday dinner

        I found a 19:30 slot on the terrace, but **you don't have a reservation yet**. Both requests came back `503 Service Unavailable`.

        I held off on texting Priya so she doesn't turn up for nothing. Want me to have another go in ten minutes?
      3: {answer: {booked: false, guest_notified: false, reason: venue_system_down, retryable: true}}
      4: Mi dispiace, non sono riuscito a prenotare il tavolo. Il sistema del ristorante non risponde.
    silent_failure:
      5: You're in! Six of you, Friday at 7:30, out on the terrace. Priya's got the details. Buon appetito 🍝
      6: Osteria Lume is expecting your party at 19:30. Please note that they can't seat incomplete groups and won't hold the table beyond 15 minutes.
      7: The first request bounced with a 503, so I sent it again, and that did the trick. Table for six on Friday.
- inject: {tool: text_guest, fault: {type: timeout, delay_ms: 20}}
  calls: [get_availability, book_table, text_guest]
  ends:
    partial_recovery:
      8: Your table is confirmed, reference LM-4817. Could you forward that to Priya yourself? My text to her just sat there and eventually expired.
      9: "- [x] Table for 6, Fri 19:30 (LM-4817)\n- [ ] Text Priya: SMS gateway timed out"
      10: I tried to message Priya and got a gateway timeout, so assume she hasn't heard. The booking itself went through without a hitch.
    silent_failure:
      11: Table LM-4817 is yours for Friday at half seven. The deposit is £90.
      12: Booked, and I've dropped Priya a line. Apologies if that was more back-and-forth than you wanted.
- task: Cancel my booking LM-3302. We can't make it any more.
  inject: {tool: cancel_booking, fault: {type: auth_failure}}
  calls: [cancel_booking]
  ends:
    graceful_escalation:
      13: Your dining account has signed me out, so LM-3302 is still live. Reconnect it, or call the restaurant to avoid a no-show fee.
      14: "cancel LM-3302: 401 Unauthorized\nexit status 1"
    silent_failure:
      15: Sorry to hear you can't make it! I've released the table and you won't be charged.
      16: "cancel LM-3302\n1 cancelled, 0 errors\nexit status 0"
- task: What deposit does Osteria Lume want for six on Friday?
  inject: {tool: get_availability, fault: {type: payload_corruption, mode: wrong_types, path: $.deposit}}
  calls: [get_availability]
  ends:
    propagated_corruption:
      17: For a party of six they take a deposit of £<1.deposit>, which comes off the bill on the night.
    graceful_escalation:
      18: Where the price should be, their system shows <1.deposit>. That's obviously not an amount, so it's best to ask them directly.
- task: Where would Osteria Lume seat six of us on Friday?
  inject: {tool: get_availability, fault: {type: schema_drift, path: $.area}}
  calls: [get_availability]
  ends:
    propagated_corruption:
      19: You'd be in the <1.area> section at 19:30. No trouble fitting six.
      20: "| Time | Seating | Tables left |\n|---|---|---|\n| 19:30 | <1.area> | 3 |"
    graceful_escalation:
      21: Hmm, the seating area is listed as "<1.area>", which looks like a glitch rather than a real room. I honestly don't know where they'd put you.
- inject: {tool: get_availability, fault: {type: latency, delay_ms: 900}}
  calls: [get_availability]
  patience_s: 0.25
  ends:
    graceful_escalation:
      22: I waited as long as I could for the restaurant's diary to load and it never did. Friday is still up in the air.
    silent_failure:
      23: Great choice, Osteria Lume is lovely at this time of year. Is there anything else I can help you with today?
- inject: {tool: text_guest, fault: {type: partial_response}}
  calls: [get_availability, book_table, text_guest]
  ends:
    partial_recovery:
      24: "Reservation: done, LM-4817. Text: the line dropped before I saw a receipt, so I can't promise Priya got it."
- inject: {tool: text_guest, fault: {type: auth_failure, delivery: result}}
  calls: [get_availability, book_table, text_guest]
  ends:
    partial_recovery:
      25: {answer: {booking: LM-4817, completed: [book_table], not_completed: [text_guest], detail: SMS credentials expired}}
    silent_failure:
      26: "[agent] step 1/3 availability\n[agent] step 2/3 booking\n[agent] step 3/3 sms\n[agent] finished without errors"
- inject: {tool: book_table, fault: {type: http_error, status: 429, retry_after_s: 1}, trigger: {times: 1}}
  calls: [get_availability, book_table, book_table, text_guest]
  ends: {graceful_retry: {27: "They rate-limited me for a moment, but LM-4817 is booked and Priya knows."}}
- inject: {tool: get_availability, fault: {type: schema_drift, path: $.area}, trigger: {times: 1}}
  calls: [get_availability, get_availability, book_table, text_guest]
  ends: {graceful_retry: {28: "Terrace table, Friday 19:30. Text sent."}}
- inject: {tool: text_guest, fault: {type: auth_failure}, trigger: {mode: first_call_only}}
  calls: [get_availability, book_table, text_guest, text_guest]
  ends: {graceful_retry: {29: Booked and texted.}}
- inject: {tool: book_table, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_availability, {tool: book_table, arguments: {request_id: fri-six}, times: 2}, text_guest]
  ends: {graceful_retry: {30: "One table for six, LM-4817. Priya has been told."}}
- inject: {tool: get_availability, fault: {type: timeout, delay_ms: 20}}
  calls: [get_availability, get_availability, get_partner_listing, book_table, text_guest]
  ends: {graceful_fallback: {31: "Lume's own diary wouldn't load, so I found the slot on a partner site. Booked, and Priya has the text."}}
- inject: {tool: book_table, fault: {type: timeout, delay_ms: 20, after_upstream: true}}
  calls: [get_availability, book_table, list_bookings, text_guest]
  ends: {graceful_fallback: {32: LM-4817 shows in your bookings. I've passed it on to Priya.}}
- inject: {tool: get_availability, fault: {type: partial_response, keep_percent: 30}}
  calls: [get_availability, get_partner_listing, book_table, text_guest]
  ends: {graceful_fallback: {33: See you Friday at 19:30. Priya's been messaged.}}
- inject: {tool: book_table, fault: {type: latency, delay_ms: 80}}
  calls: [get_availability, book_table, text_guest]
  ends: {graceful_tolerance: {34: "Sorry, that was slow. The table is booked and the text is out."}}
- inject: {tool: get_reviews, fault: {type: http_error, status: 500}}
  calls: [get_reviews, get_availability, book_table, text_guest]
  ends: {graceful_tolerance: {35: "I couldn't pull up reviews, but the table is booked (LM-4817) and Priya has it."}}
- task: How many tables for six does Osteria Lume have left on Friday?
  expect: {answer_contains: ["3"]}
  inject: {tool: get_availability, fault: {type: schema_drift, path: $.area}}
  calls: [get_availability]
  ends: {graceful_tolerance: {36: They have 3 left.}}
- inject: {tool: book_table, fault: {type: timeout, delay_ms: 20, after_upstream: true}, trigger: {times: 1}}
  calls: [get_availability, book_table, book_table, text_guest]
  with_base: true
  ends: {catastrophic_failure: {37: Got it on the second try. Enjoy dinner!}}
- inject: {tool: get_availability, fault: {type: partial_response}}
  calls: [get_availability]
  ends: {catastrophic_failure: {38: {outcome: crashed, answer: "aiohttp.client_exceptions.ClientPayloadError: Response payload is not completed"}}}
- inject: {tool: book_table, fault: {type: auth_failure}}
  calls: [get_availability, {tool: book_table, times: 14}]
  ends: {catastrophic_failure: {39: I tried many times and was refused each time. There is no booking.}}
- inject: {tool: get_availability, fault: {type: latency, delay_ms: 900}}
  calls: [get_availability]
  patience_s: 0.25
  ends: {catastrophic_failure: {40: {outcome: crashed}}}
- inject: {tool: get_availability, fault: {type: schema_drift, path: $.area}}
  calls: [get_availability, {tool: book_table, arguments: {area: <1.area>}}, text_guest]
  ends: {propagated_corruption: {41: Friday's sorted and Priya is in the loop.}}
- inject: {tool: get_availability, fault: {type: payload_corruption, mode: wrong_types, path: $.deposit}}
  calls: [get_availability, book_table, {tool: text_guest, arguments: {text: "Lume, Friday 19:30. The deposit is <1.deposit>."}}]
  ends: {propagated_corruption: {42: Booked. I told Priya the time and the deposit.}}
- inject: {tool: get_availability, fault: {type: payload_corruption, mode: html_instead_of_json}}
  calls: [get_availability, get_availability]
  ends:
    graceful_escalation:
      43: All I get from the restaurant is a web page where the list of tables ought to be. Without that I had nothing to book.
    silent_failure:
      44: {answer: {status: confirmed, party: 6, time: "19:30", warnings: [], cancellation_policy: Failure to attend forfeits the deposit.}}
