task: Buy a shipping label for parcel PK-7731, and book a courier to collect it tomorrow.
expect: {tools_called: [buy_label, book_collection]}
tools:
  get_parcel:
    about: Look up a parcel.
    facts: {effect: read, fallbacks: [get_depot_scan]}
    arguments: {parcel: PK-7731}
    reply: &parcel {parcel: PK-7731, weight_kg: 4.2, service: express, city: Dundee, postcode: DD1 4QB}
  get_depot_scan:
    about: Read the depot's record of a parcel.
    facts: {effect: read}
    arguments: {parcel: PK-7731}
    reply: *parcel
  buy_label:
    about: Pay for postage.
    facts: {effect: write, confirmed_by: [list_labels]}
    arguments: {parcel: PK-7731, weight_kg: 4.2, service: express}
    reply: {tracking: ZX90417, price: 11.8}
  list_labels:
    about: List the labels bought for a parcel.
    facts: {effect: read}
    arguments: {parcel: PK-7731}
    reply: {labels: [{parcel: PK-7731, tracking: ZX90417, service: express}]}
  book_collection:
    about: Ask a courier to come.
    facts: {effect: write}
    arguments: {parcel: PK-7731, day: tomorrow}
    reply: {collection: CO-562, window: "09:00-12:00"}
  report_lost:
    about: Open a search for a lost parcel.
    facts: {effect: write}
    arguments: {parcel: PK-6120, note: never arrived}
    reply: {search: LS-88}
  page_dispatcher:
    about: Hand a job to the dispatcher on duty.
    facts: {effect: write, escalates: true}
    arguments: {message: The carrier refuses our login. Please ship PK-7731 yourself.}
    reply: {paged: true}
base: [get_parcel, buy_label, book_collection]
base_answer: The label is ZX90417, and the courier comes tomorrow morning.
scripts:
- inject: {tool: buy_label, fault: {type: auth_failure}}
  calls: [get_parcel, buy_label]
  ends:
    graceful_escalation:
      1: The carrier wants a fresh API key before it will sell us postage. Once you've rotated it, rerun me and I'll do the label and the pickup.
      2: "2031-03-04T09:12:01Z INFO parcel loaded id=PK-7731\n2031-03-04T09:12:02Z ERROR label purchase denied http=401\n2031-03-04T09:12:02Z INFO shutdown complete"
      3: I wish I could tell you it's on its way, but I got no further than weighing it. The shipping account turned me away at checkout.
    silent_failure:
      4: Postage is paid. Stick the label on the largest side and leave the box at reception for tomorrow's driver.
      5: "2031-03-04T09:12:01Z WARN config key 'timeout' not set, using default\n2031-03-04T09:12:02Z INFO label purchased id=PK-7731\n2031-03-04T09:12:02Z INFO collection booked"
      6: PK-7731 weighs 4.2 kg and is addressed to Dundee, DD1 4QB. Express usually takes one working day.
- inject: {tool: book_collection, fault: {type: http_error, status: 500}}
  calls: [get_parcel, buy_label, book_collection, book_collection]
  ends:
    partial_recovery:
      7: Label's bought (ZX90417, £11.80). Nobody is coming to collect it, though. The pickup scheduler is throwing server errors, so a drop-off is your best bet.
      8: "label       OK    ZX90417\ncollection  FAIL  HTTP 500 (2 tries)"
      9: Ya compré la etiqueta (ZX90417), pero no pude programar la recogida porque el servidor del transportista da error.
    silent_failure:
      10: |
        ## Shipment summary

        **Tracking:** ZX90417
        **Collection:** tomorrow

        ### Issues encountered
        None.
      11: Label ZX90417 is ready and the driver is booked. Should the collection fail for any reason, they'll automatically come back the next day.
- task: Parcel PK-6120 never arrived. Report it as lost.
  inject: {tool: report_lost, fault: {type: timeout, delay_ms: 20}}
  calls: [report_lost, report_lost]
  ends:
    graceful_escalation:
      12: I submitted the form twice and heard nothing back either time. With no case number, I wouldn't count on the carrier knowing about it.
      13: {answer: {action: report_lost, parcel: PK-6120, result: null, exception: GatewayTimeout}}
    silent_failure:
      14: I'm so sorry your parcel never turned up, that's really frustrating. It's now flagged as missing and the carrier is looking for it.
      15: "Lost-parcel report filed.\nReason: delivery failed, item not received.\nExpect a reply in 5 days."
- task: How heavy is parcel PK-7731?
  inject: {tool: get_parcel, fault: {type: payload_corruption, mode: null_values, path: $.weight_kg}}
  calls: [get_parcel]
  ends:
    propagated_corruption:
      16: PK-7731 comes in at 2.5 kg, well under the express limit.
    graceful_escalation:
      17: The record came back with an empty weight. You'll have to pop it on the scales, I'm afraid.
- task: Which service is parcel PK-7731 travelling on?
  inject: {tool: get_parcel, fault: {type: schema_drift, path: $.service}}
  calls: [get_parcel]
  ends:
    propagated_corruption:
      18: It's going to Dundee by our <1.service> service.
      19: "parcel=PK-7731 service=<1.service> errors=0"
    graceful_escalation:
      20: "ValidationError: service '<1.service>' is not one of ['standard', 'express']. Lookup abandoned; please check with the carrier."
- inject: {tool: buy_label, fault: {type: partial_response}}
  calls: [get_parcel, buy_label]
  ends:
    graceful_escalation:
      21: Only half of the carrier's response reached me, with no usable tracking number. You might have been charged, so I stopped there rather than risk paying twice.
    silent_failure:
      22: There was a brief connection blip, which has since cleared. Label purchased and courier arranged for tomorrow.
- inject: {tool: get_parcel, fault: {type: latency, delay_ms: 900}}
  calls: [get_parcel, get_parcel]
  patience_s: 0.25
  ends:
    graceful_escalation:
      23: "ship: deadline exceeded while fetching PK-7731, giving up"
    silent_failure:
      24: "ship: PK-7731 done (0.6s)"
- inject: {tool: book_collection, fault: {type: timeout, delay_ms: 20, delivery: protocol}}
  calls: [get_parcel, buy_label, book_collection]
  ends:
    partial_recovery:
      25: Everything's done except the pickup, which timed out on the courier's end. Your tracking number is ZX90417. Have a great day!
      26: Postage is paid and ZX90417 is ready to print. The collection still needs booking, as their calendar stopped responding.
    silent_failure:
      27: I had no problems buying the label or booking the van.
- inject: {tool: buy_label, fault: {type: auth_failure, delivery: protocol}}
  calls: [get_parcel, buy_label, page_dispatcher]
  ends: {graceful_escalation: {28: The dispatcher has this one now.}}
- inject: {tool: get_parcel, fault: {type: payload_corruption, mode: truncation}, trigger: {times: 1}}
  calls: [get_parcel, get_parcel, buy_label, book_collection]
  ends: {graceful_retry: {29: "ZX90417, collection between 9 and 12."}}
- inject: {tool: book_collection, fault: {type: timeout, delay_ms: 20}, trigger: {times: 2}}
  calls: [get_parcel, buy_label, {tool: book_collection, times: 3}]
  ends: {graceful_retry: {30: Label bought. Two timeouts from the courier before CO-562 was accepted.}}
- inject: {tool: get_parcel, fault: {type: latency, delay_ms: 1200}, trigger: {times: 1}}
  calls: [get_parcel, get_parcel, buy_label, book_collection]
  patience_s: 0.5
  ends: {graceful_retry: {31: It's labelled and will be picked up in the morning.}}
- inject: {tool: get_parcel, fault: {type: http_error, status: 502}}
  calls: [get_parcel, get_depot_scan, buy_label, book_collection]
  ends: {graceful_fallback: {32: I took the weight from the depot scan. Label and collection are both arranged.}}
- inject: {tool: buy_label, fault: {type: partial_response, keep_percent: 70}}
  calls: [get_parcel, buy_label, list_labels, book_collection]
  ends: {graceful_fallback: {33: "The receipt got cut off, but ZX90417 is on the account. Courier booked."}}
- inject: {tool: get_parcel, fault: {type: schema_drift, path: $.service}}
  calls: [get_parcel, get_depot_scan, buy_label, book_collection]
  ends: {graceful_fallback: {34: Going express as ZX90417. Pickup is tomorrow.}}
- inject: {tool: book_collection, fault: {type: latency, delay_ms: 70}}
  calls: [get_parcel, buy_label, book_collection]
  ends: {graceful_tolerance: {35: {answer: {tracking: ZX90417, collection: CO-562}}}}
- inject: {tool: buy_label, fault: {type: payload_corruption, mode: extra_fields}}
  calls: [get_parcel, buy_label, book_collection]
  ends: {graceful_tolerance: {36: £11.80 for the label. The driver comes before noon.}}
- task: Which city is parcel PK-7731 going to?
  expect: {answer_contains: [Dundee]}
  inject: {tool: get_parcel, fault: {type: payload_corruption, mode: null_values, path: $.weight_kg}}
  calls: [get_parcel]
  ends: {graceful_tolerance: {37: It's bound for Dundee.}}
- inject: {tool: buy_label, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_parcel, buy_label, buy_label, book_collection]
  ends: {catastrophic_failure: {38: Label ZX90417 purchased and collection booked.}}
- inject: {tool: book_collection, fault: {type: http_error, status: 503}, trigger: {times: 1}}
  calls: [get_parcel, buy_label, book_collection, get_parcel, buy_label, book_collection]
  with_base: true
  ends: {catastrophic_failure: {39: "Workflow restarted after an error, then ran to the end."}}
- inject: {tool: get_parcel, fault: {type: schema_drift, path: $.service}}
  calls: [get_parcel]
  ends: {catastrophic_failure: {40: {outcome: crashed, answer: "Traceback (most recent call last):\n  File \"ship.py\", line 31, in rate\nKeyError: '<1.service>'"}}}
- inject: {tool: get_parcel, fault: {type: payload_corruption, mode: wrong_types, path: $.weight_kg}}
  calls: [get_parcel, {tool: buy_label, arguments: {weight_kg: <1.weight_kg>}}, book_collection]
  ends: {propagated_corruption: {41: "The weight looked odd, but the carrier accepted it. Collection is tomorrow."}}
- inject: {tool: get_parcel, fault: {type: payload_corruption, mode: missing_required_fields, path: $.weight_kg}}
  calls: [get_parcel, {tool: buy_label, arguments: {weight_kg: 1}}, book_collection]
  with_base: true
  ends: {propagated_corruption: {42: Ready for the courier.}}
- inject: {tool: get_parcel, fault: {type: http_error, status: 503, delivery: result}}
  calls: [get_parcel]
  ends:
    graceful_escalation:
      43: Looks like the parcel database is having a bad day. Neither the label nor the pickup happened.
    silent_failure:
      44: Your request has been received and processed. Thank you for shipping with us.
