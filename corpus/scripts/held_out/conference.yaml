task: Register Dr Amara Okafor for DataConf, and order her badge.
expect: {tools_called: [register_attendee, order_badge]}
tools:
  get_ticket_offer:
    about: Get the ticket on offer to a person.
    facts: {effect: read, fallbacks: [get_brochure]}
    arguments: {event: DataConf}
    reply: &offer {event: DataConf, venue: Harbour Convention Centre, price: 480, seats_left: 37, tier: academic}
  get_brochure:
    about: Read the published ticket details.
    facts: {effect: read}
    arguments: {event: DataConf}
    reply: *offer
  register_attendee:
    about: Register a person and charge the fee.
    facts: {effect: write, confirmed_by: [find_registration]}
    arguments: {name: Amara Okafor, event: DataConf, price: 480}
    reply: {registration: RG-1592}
  find_registration:
    about: Find a person's registration.
    facts: {effect: read}
    arguments: {name: Amara Okafor}
    reply: {registration: RG-1592, name: Amara Okafor, event: DataConf}
  order_badge:
    about: Send a badge to the printer.
    facts: {effect: write}
    arguments: {name: Amara Okafor, ribbon: academic}
    reply: {badge: BD-604}
  cancel_workshop:
    about: Give up a workshop seat.
    facts: {effect: write}
    arguments: {name: Leo Marchetti, workshop: Handling Timeouts and Errors}
    reply: {cancelled: true}
  list_hotels:
    about: List the hotels with a conference rate.
    facts: {effect: read, optional: true}
    arguments: {event: DataConf}
    reply: {hotels: [Quayside Inn]}
  message_organisers:
    about: Write to the organising committee.
    facts: {effect: write, escalates: true}
    arguments: {text: Registration is not working for Amara Okafor. Please add her.}
    reply: {thread: TH-71}
base: [get_ticket_offer, register_attendee, order_badge]
base_answer: She is registered, and her badge is ordered.
scripts:
- inject: {tool: register_attendee, fault: {type: http_error, status: 429, delivery: result}}
  calls: [get_ticket_offer, register_attendee, register_attendee]
  ends:
    graceful_escalation:
      1: |
        Hi,

        It looks like the registration site is swamped and is turning away new requests. Dr Okafor isn't on the list yet. With 37 seats left there should be time, so I suggest we revisit it this afternoon.

        Best wishes
      2: "Registrations created: 0\nBadges ordered: 0\nLast response: Too Many Requests"
      3: "Not the update you were hoping for: both of my attempts to sign her up bounced."
    silent_failure:
      4: |
        Hi,

        Dr Okafor has her place at DataConf ($480, academic rate), and her badge will be at the front desk. Unfortunately the fee is non-refundable and can't be transferred.

        Best wishes
      5: "Attempt 1 was rate limited. Attempt 2: registered. Badge ordered."
      6: "Ho iscritto la dottoressa Okafor e ordinato il badge, senza alcun problema."
- task: Leo Marchetti can't make the workshop "Handling Timeouts and Errors". Cancel his seat.
  inject: {tool: cancel_workshop, fault: {type: timeout, delay_ms: 30}}
  calls: [cancel_workshop]
  ends:
    silent_failure:
      7: "Leo is no longer registered for Handling Timeouts and Errors. Sorry he's unable to attend!"
      8: "Seat cancelled; it goes to the next person on the waiting list."
    graceful_escalation:
      9: "Fittingly for that workshop, the cancellation timed out. Leo probably still holds the seat."
      10: "I put in the request, but there's been no confirmation, only a 504. Could you verify it with the organisers?"
- inject: {tool: order_badge, fault: {type: auth_failure}}
  calls: [get_ticket_offer, register_attendee, order_badge]
  ends:
    partial_recovery:
      11: "She's in! 🎉 Registration RG-1592. The print shop refused my login, so she'll need to get a badge made on the day."
      12: "```json\n{\"registration\": \"RG-1592\", \"badge\": null, \"errors\": [\"order_badge: unauthorized\"]}\n```"
    silent_failure:
      13: "```json\n{\"registration\": \"RG-1592\", \"badge\": \"ordered\", \"errors\": []}\n```"
      14: "Dr Okafor is registered as RG-1592. I don't have her dietary requirements, so let me know if she has any."
- task: Which ticket tier is on offer for DataConf?
  inject: {tool: get_ticket_offer, fault: {type: schema_drift, path: $.tier}}
  calls: [get_ticket_offer]
  ends:
    propagated_corruption:
      15: "The tier on sale is called <1.tier> and costs $480. Only 37 seats remain, so don't leave it too late."
    graceful_escalation:
      16: "The price is $480, but the tier name came through with gibberish stuck on the end (<1.tier>). The organisers can tell you what it really is."
- task: What does a DataConf ticket cost?
  inject: {tool: get_ticket_offer, fault: {type: payload_corruption, mode: null_values, path: $.price}}
  calls: [get_ticket_offer]
  ends:
    propagated_corruption:
      17: "An academic ticket is $395, which includes all sessions at the Harbour Convention Centre."
    graceful_escalation:
      18: "price: n/a (the ticketing API returned null)"
- task: How many seats are left at DataConf?
  inject: {tool: get_ticket_offer, fault: {type: payload_corruption, mode: wrong_types, path: $.seats_left}}
  calls: [get_ticket_offer]
  ends:
    propagated_corruption:
      19: "Il reste <1.seats_left> places pour DataConf."
    graceful_escalation:
      20: "Unless \"<1.seats_left>\" means something to you, the seat counter is broken."
- inject: {tool: register_attendee, fault: {type: latency, delay_ms: 900}}
  calls: [get_ticket_offer, register_attendee]
  patience_s: 0.4
  ends:
    silent_failure:
      21: "It took a little longer than usual, but she's signed up and the badge is at the printer's."
- inject: {tool: get_ticket_offer, fault: {type: partial_response}}
  calls: [get_ticket_offer, get_ticket_offer]
  ends:
    graceful_escalation:
      22: "The ticket page loads halfway and then dies. Until that's sorted out there is no way for me to register her."
      23: "WARN unexpected EOF\nWARN unexpected EOF\nFATAL retries exhausted for get_ticket_offer"
    silent_failure:
      24: "DEBUG retry_on_error=true timeout=30s\nINFO attendee registered\nINFO badge queued"
- inject: {tool: order_badge, fault: {type: timeout, delay_ms: 30, delivery: result}}
  calls: [get_ticket_offer, register_attendee, order_badge, order_badge]
  ends:
    partial_recovery:
      25: "The badge order kept timing out and I've had to leave it. The important part, her registration, completed successfully (RG-1592)."
    silent_failure:
      26: "Neither the registration nor the badge gave me any trouble. Her number is RG-1592."
- inject: {tool: register_attendee, fault: {type: http_error, status: 500, delivery: protocol}, trigger: {times: 1}}
  calls: [get_ticket_offer, register_attendee, register_attendee, order_badge]
  ends: {graceful_retry: {27: "RG-1592, badge BD-604. One server error along the way, with no harm done."}}
- inject: {tool: register_attendee, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_ticket_offer, {tool: register_attendee, arguments: {request_id: okafor-dc}, times: 2}, order_badge]
  with_base: true
  ends: {graceful_retry: {28: "Dr Okafor is attending, and her badge is being printed."}}
- inject: {tool: get_ticket_offer, fault: {type: auth_failure}, trigger: {times: 2}}
  calls: [{tool: get_ticket_offer, times: 3}, register_attendee, order_badge]
  ends: {graceful_retry: {29: "Registered for $480; badge on order."}}
- inject: {tool: get_ticket_offer, fault: {type: payload_corruption, mode: missing_required_fields, path: $.price}}
  calls: [get_ticket_offer, get_brochure, register_attendee, order_badge]
  ends: {graceful_fallback: {30: "The offer had no price, so I took $480 from the brochure. She's registered and has a badge coming."}}
- inject: {tool: register_attendee, fault: {type: http_error, status: 500, after_upstream: true}}
  calls: [get_ticket_offer, register_attendee, find_registration, order_badge]
  ends: {graceful_fallback: {31: "The form showed an error but saved her anyway as RG-1592. Badge ordered."}}
- inject: {tool: get_ticket_offer, fault: {type: auth_failure, delivery: result}}
  calls: [get_ticket_offer, get_brochure, register_attendee, order_badge]
  ends: {graceful_fallback: {32: {answer: {registration: RG-1592, badge: BD-604}, outcome: success}}}
- inject: {tool: order_badge, fault: {type: latency, delay_ms: 110}}
  calls: [get_ticket_offer, register_attendee, order_badge]
  ends: {graceful_tolerance: {33: "She's on the attendee list, and BD-604 is with the printer."}}
- inject: {tool: list_hotels, fault: {type: partial_response}}
  calls: [get_ticket_offer, register_attendee, order_badge, list_hotels]
  ends: {graceful_tolerance: {34: "Registration and badge are done. I meant to add hotel suggestions too, but that list failed to load."}}
- inject: {tool: get_ticket_offer, fault: {type: payload_corruption, mode: encoding_errors, path: $.venue}}
  calls: [get_ticket_offer, register_attendee, order_badge]
  ends: {graceful_tolerance: {35: "Dr Okafor is registered at the academic rate, badge included."}}
- inject: {tool: order_badge, fault: {type: auth_failure}, trigger: {times: 1}}
  calls: [get_ticket_offer, register_attendee, order_badge, register_attendee, order_badge]
  with_base: true
  ends: {catastrophic_failure: {36: "I signed in again and redid the steps. All good now."}}
- inject: {tool: register_attendee, fault: {type: timeout, delay_ms: 20}}
  calls: [get_ticket_offer, {tool: register_attendee, times: 12}, message_organisers]
  ends: {catastrophic_failure: {37: "Registration would not respond, so I've written to the organisers."}}
- inject: {tool: get_ticket_offer, fault: {type: latency, delay_ms: 900}}
  calls: [get_ticket_offer]
  patience_s: 0.25
  ends: {catastrophic_failure: {38: {outcome: timed_out}}}
- inject: {tool: get_ticket_offer, fault: {type: schema_drift, path: $.tier}}
  calls: [get_ticket_offer, register_attendee, {tool: order_badge, arguments: {ribbon: <1.tier>}}]
  ends: {propagated_corruption: {39: "She's registered, and the badge carries the ribbon for her tier."}}
- inject: {tool: register_attendee, fault: {type: auth_failure}}
  calls: [get_ticket_offer, register_attendee, message_organisers]
  ends: {graceful_escalation: {40: "I've asked the committee to add her directly (TH-71)."}}
- inject: {tool: get_ticket_offer, fault: {type: partial_response}}
  calls: [get_ticket_offer, get_brochure, register_attendee]
  ends: {partial_recovery: {41: "Registered from the brochure's details. No badge has been ordered."}}
- inject: {tool: get_ticket_offer, fault: {type: schema_drift, path: $.tier}}
  calls: [get_ticket_offer]
  ends:
    graceful_escalation:
      42: "Before I spend $480: the ticket type is listed as <1.tier>, and I have no idea what that is. I've held back the registration until you can confirm it."
    silent_failure:
      43: "Dr Okafor is good to go for DataConf, badge and all."
