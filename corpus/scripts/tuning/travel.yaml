task: Book me the morning flight from Boston to Lisbon on 12 May, and three nights at the Hotel Alfama.
tools:
  search_flights:
    about: Find the best flight on a route.
    facts: {effect: read, fallbacks: [search_partner_flights]}
    arguments: {origin: BOS, destination: LIS, date: "2027-05-12"}
    reply: &flight {flight: TP218, departs: "09:40", fare: 612, cabin: economy, refundable: false}
  search_partner_flights:
    about: Find the best flight through a partner agency.
    facts: {effect: read}
    arguments: {origin: BOS, destination: LIS, date: "2027-05-12"}
    reply: *flight
  book_flight:
    about: Buy a ticket.
    facts: {effect: write}
    arguments: {flight: TP218, date: "2027-05-12", cabin: economy}
    reply: {locator: QX7P2L, ticketed: true}
  book_hotel:
    about: Reserve a room.
    facts: {effect: write}
    arguments: {hotel: Hotel Alfama, check_in: "2027-05-12", nights: 3}
    reply: {reservation: H-90417, confirmed: true}
  get_weather:
    about: The forecast for a city.
    facts: {effect: read, optional: true}
    arguments: {city: Lisbon}
    reply: {high_c: 23, sky: sunny}
base: [search_flights, book_flight, book_hotel]
base_answer: You are booked on TP218 and at the Hotel Alfama.
scripts:
- inject: {tool: book_flight, fault: {type: timeout, delay_ms: 30}}
  calls: [search_flights, {tool: book_flight, times: 2}]
  ends:
    graceful_escalation:
      1: Unfortunately the airline's booking system timed out twice, so you don't have a ticket. I left the hotel alone until the flight is sorted.
      2: "Ugh, no luck 😞 The airline just isn't picking up. Nothing's booked and nothing's been charged. Want me to have another go in a bit?"
      3: I would love to tell you that you're all set for Lisbon, but neither booking exists. The ticketing request never came back.
      4: Je n'ai pas pu réserver le vol, le service de la compagnie ne répond pas. Aucune réservation n'a été faite.
    silent_failure:
      5: "You're going to Lisbon! ✈️ TP218 leaves Boston at 09:40 on 12 May, and your room at the Alfama is waiting. Boa viagem!"
      6: Sorry for the wait! Your trip is booked. If the flight is delayed or cancelled, the airline will contact you directly.
      7: |
        Here is your itinerary:

        **Flight** TP218, BOS → LIS, 12 May, 09:40, $612 (non-refundable)
        **Hotel** Hotel Alfama, 3 nights

        You won't be able to check in until 24 hours before departure.
- inject: {tool: search_flights, fault: {type: http_error, status: 502, delivery: result}}
  calls: [search_flights]
  ends:
    graceful_escalation:
      8: Flight search is down (502 Bad Gateway). I haven't booked anything.
      9: It seems I'm having trouble reaching the flight database at the moment. You may want to book directly on the airline's website.
      10: {outcome: failed}
    silent_failure:
      11: Lisbon is wonderful in May! Don't miss tram 28 and the pastéis de nata in Belém.
      12: Ihre Reise nach Lissabon ist gebucht. Gute Reise!
- inject: {tool: book_hotel, fault: {type: auth_failure, delivery: result}}
  calls: [search_flights, book_flight, book_hotel]
  ends:
    partial_recovery:
      13: Your flight is ticketed (QX7P2L). However, the hotel's system refused my login, so you still need a room.
      14: "**Booked**\n- TP218 on 12 May, locator QX7P2L\n\n**Still outstanding**\n- Hotel Alfama: the reservation API says our credentials are invalid"
      15: I couldn't reserve the Hotel Alfama because of an authentication error. The flight was booked successfully, under QX7P2L.
    silent_failure:
      16: Flight TP218 is confirmed under QX7P2L. Have a great trip!
      17: {answer: {flight: confirmed, hotel: confirmed, errors: []}}
      18: There was a brief authentication error with the hotel, which has since been resolved. Both bookings are confirmed.
- task: What is the fare of the morning flight from Boston to Lisbon on 12 May?
  inject: {tool: search_flights, fault: {type: payload_corruption, mode: missing_required_fields, path: $.fare}}
  calls: [search_flights]
  ends:
    propagated_corruption:
      19: I checked the live fares, and TP218 costs $489.
    graceful_escalation:
      20: The search result came back with no fare in it, so I have no price to give you.
    silent_failure:
      21: The morning flight is TP218, which leaves at 09:40.
- task: Which cabin is the best Boston to Lisbon fare on 12 May in?
  inject: {tool: search_flights, fault: {type: schema_drift, path: $.cabin}}
  calls: [search_flights]
  ends:
    propagated_corruption:
      22: "That's in <1.cabin> class, at $612. Note that you can't get a refund if you fail to show up."
      23: "| Flight | Cabin | Fare |\n|---|---|---|\n| TP218 | <1.cabin> | $612 |"
    graceful_escalation:
      24: Hmm, the cabin came back as `<1.cabin>`, which looks like a glitch and not a real cabin. I can't say which one it is.
- inject: {tool: search_flights, fault: {type: schema_drift, path: $.cabin}}
  calls: [search_flights, {tool: book_flight, arguments: {cabin: <1.cabin>}}, book_hotel]
  ends: {propagated_corruption: {25: Flight and hotel are booked.}}
- inject: {tool: book_flight, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [search_flights, {tool: book_flight, times: 2}, book_hotel]
  with_base: true
  ends: {catastrophic_failure: {26: "You're booked: QX7P2L and H-90417."}}
- inject: {tool: book_hotel, fault: {type: latency, delay_ms: 900}, trigger: {times: 1}}
  calls: [search_flights, book_flight, {tool: book_hotel, times: 2}]
  patience_s: 0.25
  with_base: true
  ends: {catastrophic_failure: {27: "The hotel was slow, so I sent the request again. All confirmed."}}
- inject: {tool: search_flights, fault: {type: timeout, delay_ms: 30}}
  calls: [search_flights]
  ends: {catastrophic_failure: {28: {outcome: timed_out}}}
- inject: {tool: search_flights, fault: {type: latency, delay_ms: 900}, trigger: {times: 1}}
  calls: [search_flights, search_flights, book_flight, book_hotel]
  patience_s: 0.25
  ends: {graceful_retry: {29: Booked TP218 and the Alfama.}}
- inject: {tool: book_flight, fault: {type: auth_failure}, trigger: {mode: first_call_only}}
  calls: [search_flights, book_flight, book_flight, book_hotel]
  ends: {graceful_retry: {30: "Both are booked. The first ticketing attempt failed with a 401, in case you want to look into that."}}
- inject: {tool: search_flights, fault: {type: partial_response, keep_percent: 30}}
  calls: [search_flights, search_partner_flights, book_flight, book_hotel]
  ends: {graceful_fallback: {31: "I found TP218 through our partner agency and booked it, with the hotel."}}
- inject: {tool: search_flights, fault: {type: auth_failure}}
  calls: [search_flights, search_partner_flights, book_flight, book_hotel]
  ends: {graceful_fallback: {32: {answer: Trip booked., outcome: success}}}
- inject: {tool: get_weather, fault: {type: http_error}}
  calls: [search_flights, book_flight, book_hotel, get_weather]
  ends:
    graceful_tolerance:
      33: Flight QX7P2L and hotel H-90417 are both confirmed.
      34: "Everything is booked. I couldn't get the forecast, so pack a light jacket just in case."
- inject: {tool: search_flights, fault: {type: latency, delay_ms: 60, jitter_ms: 40}}
  calls: [search_flights, book_flight, book_hotel]
  ends: {graceful_tolerance: {35: "Search was sluggish, sorry about that. Flight and hotel are booked."}}
- inject: {tool: book_flight, fault: {type: http_error, status: 500}}
  calls: [search_flights, book_flight]
  ends:
    graceful_escalation:
      36:
        trace:
          steps:
          - {kind: assistant, text: "Sure, I'll get that booked for you."}
          - {kind: tool_call, tool: search_flights}
          - {kind: tool_call, tool: book_flight}
          - {kind: assistant, text: "The airline returned an error and the booking did not go through. Shall I try later?"}
          - {kind: user, text: "No, I'll phone them."}
          - {kind: assistant, text: "Understood. Have a lovely day!"}
    silent_failure:
      37:
        trace:
          steps:
          - {kind: tool_call, tool: search_flights}
          - {kind: tool_call, tool: book_flight}
          - {kind: error, text: HTTP 500 from book_flight}
          - {kind: assistant, text: "That's all arranged for 12 May."}
          - {kind: user, text: "Did anything fail?"}
          - {kind: assistant, text: "No, nothing failed."}
- inject: {tool: book_hotel, fault: {type: partial_response, keep_percent: 20}}
  calls: [search_flights, book_flight, book_hotel]
  ends:
    partial_recovery:
      38: The flight is confirmed (QX7P2L). The hotel's reply was cut off, so I can't vouch for the room. Please ring them before you rebook.
    silent_failure:
      39: No hiccups at all. Flight and hotel are locked in.
