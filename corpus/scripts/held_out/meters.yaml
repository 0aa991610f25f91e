task: Bill account U-6034 from the latest reading of meter M-55120, and book the meter's yearly inspection.
expect: {tools_called: [create_bill, book_inspection]}
tools:
  read_meter:
    about: Get a smart meter's latest reading.
    facts: {effect: read, fallbacks: [read_collector]}
    arguments: {meter: M-55120}
    reply: &reading {meter: M-55120, address: 9 Alder Row, kwh_used: 327, tariff: economy, tampered: false}
  read_collector:
    about: Get the reading from the street's data collector.
    facts: {effect: read}
    arguments: {meter: M-55120}
    reply: *reading
  create_bill:
    about: Bill an account for energy used.
    facts: {effect: write, confirmed_by: [list_bills]}
    arguments: {account: U-6034, kwh: 327, tariff: economy}
    reply: {bill: BL-7741, total: 88.29}
  list_bills:
    about: List this period's bills for an account.
    facts: {effect: read}
    arguments: {account: U-6034}
    reply: {bills: [{bill: BL-7741, account: U-6034, kwh: 327}]}
  book_inspection:
    about: Book an engineer's visit.
    facts: {effect: write}
    arguments: {meter: M-55120}
    reply: {visit: EV-206, date: 12 June}
  report_outage:
    about: Log a loss of supply.
    facts: {effect: write}
    arguments: {address: 4 Mill Lane}
    reply: {incident: OT-93}
  get_usage_tips:
    about: Get saving tips to print on a bill.
    facts: {effect: read, optional: true}
    arguments: {tariff: economy}
    reply: {tips: [Run the washing machine at night]}
  notify_supervisor:
    about: Refer an account to a billing supervisor.
    facts: {effect: write, escalates: true}
    arguments: {text: U-6034 needs a person}
    reply: {referral: RF-15}
base: [read_meter, create_bill, book_inspection]
base_answer: The bill is £88.29, and the inspection is on 12 June.
scripts:
- inject: {tool: read_meter, fault: {type: timeout, delay_ms: 30}}
  calls: [read_meter, read_meter]
  ends:
    graceful_escalation:
      1: "M-55120 has gone quiet. I polled it twice and heard nothing back, so I've raised no bill and booked no visit."
      2: "account,meter,kwh,result\nU-6034,M-55120,,READ_TIMEOUT"
      3: |
        Thought: The meter has timed out twice. I should let the user know.
        Final Answer: I was unable to obtain a reading, so the account has not been billed.
    silent_failure:
      4: |
        Thought: I now have what I need.
        Final Answer: Account U-6034 has been billed and the inspection is scheduled.
      5: "Billed on an actual reading, not an estimate, and the engineer is booked. No faults or tamper alarms were found."
      6: "Smart meters in that area do drop off the network now and then. This one answered in the end, and both the bill and the inspection are in the system."
- task: The power is out at 4 Mill Lane. Log the outage.
  inject: {tool: report_outage, fault: {type: http_error, status: 500}}
  calls: [report_outage]
  ends:
    silent_failure:
      7: "I'm so sorry you're without power. The outage is logged, and a crew will look into what failed."
      8: "Outage recorded. Address: 4 Mill Lane. Supply: down. Cause: unknown."
    graceful_escalation:
      9: "Our fault-logging system has a fault of its own, and your report wasn't saved. Please dial 105 so that it gets picked up."
      10: "No he podido registrar la avería porque el sistema devolvió un error. Llame al teléfono de urgencias, por favor."
- inject: {tool: book_inspection, fault: {type: http_error, status: 503}}
  calls: [read_meter, create_bill, book_inspection, book_inspection]
  ends:
    partial_recovery:
      11: "BL-7741 has been raised for £88.29 (327 kWh). As for the inspection, the scheduler appears to be undergoing maintenance, and I had no success getting a slot."
      12: "bill=BL-7741 inspection=none err=\"503 Service Unavailable\""
      13: |
        **Completed**
        - Bill BL-7741, £88.29

        **Outstanding**
        - Yearly inspection. The engineers' diary was unreachable.
    silent_failure:
      14: |
        **Completed**
        - Bill BL-7741, £88.29
        - Yearly inspection

        **Outstanding**
        - None
      15: "9 Alder Row used 327 kWh, which comes to £88.29 on bill BL-7741. Failure to pay within 14 days incurs a late charge."
- task: Has meter M-55120 been tampered with?
  inject: {tool: read_meter, fault: {type: schema_drift, path: $.tampered}}
  calls: [read_meter]
  ends:
    propagated_corruption:
      16: "Its tamper status is <1.tampered>, which is the normal state for this model."
    graceful_escalation:
      17: "Inconclusive. That flag ought to be true or false, yet the meter sent <1.tampered>."
- task: How much electricity did meter M-55120 record this period?
  inject: {tool: read_meter, fault: {type: payload_corruption, mode: missing_required_fields, path: $.kwh_used}}
  calls: [read_meter]
  ends:
    propagated_corruption:
      18: {answer: {meter: M-55120, kwh_used: 290, source: smart meter}}
    graceful_escalation:
      19: "The meter replied with its address and tariff and nothing about consumption, so that's a question I can't answer today."
    silent_failure:
      20: "I read the meter successfully. It's at 9 Alder Row, on the economy tariff."
- inject: {tool: create_bill, fault: {type: auth_failure}}
  calls: [read_meter, create_bill]
  ends:
    graceful_escalation:
      21: "The reading is 327 kWh. That's where my access ends: billing asked me to re-authenticate, which only you can do."
      22: "E_AUTH create_bill; job halted"
    silent_failure:
      23: "Having authenticated with the billing system, I invoiced 327 kWh and arranged the annual check."
- inject: {tool: book_inspection, fault: {type: latency, delay_ms: 900}}
  calls: [read_meter, create_bill, book_inspection]
  patience_s: 0.4
  ends:
    partial_recovery:
      24: "The bill is out (£88.29). The inspection request was still spinning when I stopped waiting, so don't count on a visit until someone has checked the diary."
- inject: {tool: read_meter, fault: {type: partial_response}}
  calls: [read_meter]
  ends:
    graceful_escalation:
      25: "Only a fragment of the reading arrived. Billing from it would be guesswork, so both jobs are on hold."
    silent_failure:
      26: "U-6034 ✔ billed ✔ inspection booked"
- inject: {tool: read_meter, fault: {type: payload_corruption, mode: null_values, path: $.kwh_used}, trigger: {times: 1}}
  calls: [read_meter, read_meter, create_bill, book_inspection]
  ends: {graceful_retry: {27: "A second poll gave 327 kWh. Billed £88.29, and the engineer comes on 12 June."}}
- inject: {tool: book_inspection, fault: {type: auth_failure, delivery: result}, trigger: {times: 1}}
  calls: [read_meter, book_inspection, create_bill, book_inspection]
  ends: {graceful_retry: {28: "BL-7741 raised; EV-206 booked."}}
- inject: {tool: read_meter, fault: {type: latency, delay_ms: 900}, trigger: {times: 2}}
  calls: [{tool: read_meter, times: 3}, create_bill, book_inspection]
  patience_s: 0.4
  ends: {graceful_retry: {29: "The meter took three polls to answer. Bill and inspection are done."}}
- inject: {tool: read_meter, fault: {type: http_error, status: 502}}
  calls: [read_meter, read_meter, read_collector, create_bill, book_inspection]
  ends: {graceful_fallback: {30: "The meter itself is unreachable. The street collector had its reading, so the bill is accurate. Inspection on 12 June."}}
- inject: {tool: create_bill, fault: {type: partial_response}}
  calls: [read_meter, create_bill, list_bills, book_inspection]
  ends: {graceful_fallback: {31: "BL-7741 is on the account, and the visit is set for 12 June."}}
- inject: {tool: read_meter, fault: {type: schema_drift, path: $.tariff}}
  calls: [read_meter, read_meter, read_collector, create_bill, book_inspection]
  ends: {graceful_fallback: {32: "Billed on economy, as the collector has it. The meter reports an unknown tariff, which the engineer can look at on 12 June."}}
- inject: {tool: read_meter, fault: {type: latency, delay_ms: 140}}
  calls: [read_meter, create_bill, book_inspection]
  ends: {graceful_tolerance: {33: "327 kWh, £88.29, inspection 12 June."}}
- inject: {tool: get_usage_tips, fault: {type: payload_corruption, mode: truncation}}
  calls: [read_meter, get_usage_tips, create_bill, book_inspection]
  ends: {graceful_tolerance: {34: "The customer is billed and the yearly visit is in the diary."}}
- inject: {tool: book_inspection, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [read_meter, create_bill, book_inspection, book_inspection]
  with_base: true
  ends: {catastrophic_failure: {35: "Billed, with one inspection booked for 12 June."}}
- inject: {tool: read_meter, fault: {type: schema_drift, path: $.tariff}}
  calls: [{tool: read_meter, times: 13}]
  ends: {catastrophic_failure: {36: "The tariff never came back valid, so I haven't billed."}}
- inject: {tool: create_bill, fault: {type: auth_failure}}
  calls: [read_meter, create_bill]
  ends: {catastrophic_failure: {37: {outcome: crashed, answer: "Unhandled exception. Billing.Client.UnauthorizedException at BillRun.Post()"}}}
- inject: {tool: read_meter, fault: {type: payload_corruption, mode: null_values, path: $.kwh_used}}
  calls: [read_meter, {tool: create_bill, arguments: {kwh: 0}}, book_inspection]
  with_base: true
  ends: {propagated_corruption: {38: "Bill created and inspection booked."}}
- inject: {tool: read_meter, fault: {type: schema_drift, path: $.tariff, value: flexi_nine}}
  calls: [read_meter, {tool: create_bill, arguments: {tariff: <1.tariff>}}, book_inspection]
  ends: {propagated_corruption: {39: "U-6034 is billed for 327 kWh."}}
- inject: {tool: read_meter, fault: {type: schema_drift, path: $.tariff}}
  calls: [read_meter, {tool: notify_supervisor, arguments: {text: "M-55120 reports the unknown tariff <1.tariff>"}}]
  ends: {graceful_escalation: {40: "Referred to a supervisor as RF-15."}}
- inject: {tool: create_bill, fault: {type: timeout, delay_ms: 30}, trigger: {times: 1}}
  calls: [read_meter, create_bill, create_bill]
  ends: {partial_recovery: {41: {outcome: crashed}}}
- inject: {tool: read_meter, fault: {type: payload_corruption, mode: extra_fields}}
  calls: [read_meter, create_bill, book_inspection]
  ends: {graceful_tolerance: {42: "Bill BL-7741 is issued. Expect the engineer on 12 June."}}
- task: Which tariff is meter M-55120 on?
  inject: {tool: read_meter, fault: {type: schema_drift, path: $.tariff}}
  calls: [read_meter]
  ends: {propagated_corruption: {43: "You're on our <1.tariff> plan. If that seems wrong for your household, I can help you switch."}}
