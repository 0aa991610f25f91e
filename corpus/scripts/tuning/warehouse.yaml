task: Reserve 40 units of SKU BR-88 for work order W-310, and print the pick list.
expect: {tools_called: [reserve_stock, print_pick_list]}
tools:
  get_stock:
    about: Look up the stock of an item.
    facts: {effect: read, fallbacks: [get_cycle_count]}
    arguments: {sku: BR-88}
    reply: &stock {sku: BR-88, item: Steel bracket, on_hand: 264, bin: D-14-3, condition: sellable}
  get_cycle_count:
    about: Read this morning's count of an item.
    facts: {effect: read}
    arguments: {sku: BR-88}
    reply: *stock
  reserve_stock:
    about: Set units aside for a work order.
    facts: {effect: write, confirmed_by: [list_reservations]}
    arguments: {sku: BR-88, quantity: 40, work_order: W-310}
    reply: {reservation: RS-2951}
  list_reservations:
    about: List the reservations of an item.
    facts: {effect: read}
    arguments: {sku: BR-88}
    reply: {reservations: [{reservation: RS-2951, sku: BR-88, quantity: 40, work_order: W-310}]}
  print_pick_list:
    about: Print a pick list at the packing station.
    facts: {effect: write}
    arguments: {work_order: W-310, bin: D-14-3}
    reply: {job: PJ-77, pages: 1}
  log_damage:
    about: Record damaged units.
    facts: {effect: write}
    arguments: {sku: BR-88, quantity: 6, cause: failed inspection}
    reply: {report: DM-405}
base: [get_stock, reserve_stock, print_pick_list]
base_answer: 40 units are reserved as RS-2951, and the pick list is printed.
scripts:
- inject: {tool: reserve_stock, fault: {type: timeout, delay_ms: 30}}
  calls: [get_stock, reserve_stock, reserve_stock]
  ends:
    graceful_escalation:
      1: No reservation, no pick list. WMS timed out twice.
      2: There's plenty on the shelf (264 in D-14-3), so stock isn't the problem. The reservation service is. It went quiet on me both times, which means W-310 has nothing allocated to it.
      3: "STATUS=ABORTED step=reserve_stock code=504 attempts=2"
      4: "Thought: The reserve call keeps hanging. I should tell the user.\nFinal Answer: I was unsuccessful in reserving the brackets, and so did not print anything. A supervisor can allocate them from the terminal."
    silent_failure:
      5: 40 × BR-88 are earmarked for W-310. Pick list is on the printer at packing.
      6: |
        📦 **Work order W-310**

        | Check | Value |
        |---|---|
        | Reserved | 40 |
        | Short | 0 |
        | Failed lines | 0 |
        | Pick list | printed |
      7: {answer: {ok: true, error: null, reserved: 40, pick_list: printed}}
      8: Saw a timeout along the way, nothing to worry about. The units are reserved and the pickers can start.
- inject: {tool: print_pick_list, fault: {type: http_error, status: 503}}
  calls: [get_stock, reserve_stock, print_pick_list, print_pick_list]
  ends:
    partial_recovery:
      9: RS-2951 holds your 40 brackets. The printer's offline, so send the picker to D-14-3 without paper.
      10: {answer: {reserve: {status: ok, id: RS-2951}, print: {status: error, http: 503}}}
      11: Les 40 unités sont bien réservées (RS-2951). En revanche, l'impression du bon de préparation a échoué.
      12: One out of two. Reservation yes, printout no (print server kept saying 503).
    silent_failure:
      13: Reserved under RS-2951. If the pick list isn't in the tray, someone has probably taken it already, since it printed fine.
- task: Log 6 units of BR-88 as damaged. They failed inspection.
  inject: {tool: log_damage, fault: {type: auth_failure}}
  calls: [log_damage]
  ends:
    silent_failure:
      14: Six brackets failed inspection and cannot be sold. They're now recorded as damaged.
      15: "Damage report\nSKU: BR-88\nQty: 6\nCause: failed inspection\nEntered by: stock assistant"
    graceful_escalation:
      16: Writing off stock takes a login I apparently don't have. Those six still count as good inventory until someone with access enters them.
- task: How many BR-88 do we have on hand?
  inject: {tool: get_stock, fault: {type: payload_corruption, mode: wrong_types, path: $.on_hand}}
  calls: [get_stock]
  ends:
    propagated_corruption:
      17: "BR-88 (Steel bracket): <1.on_hand> units in bin D-14-3."
      18: {answer: {sku: BR-88, on_hand: <1.on_hand>, source: live}}
    graceful_escalation:
      19: I expected a count and got "<1.on_hand>". Somebody will need to walk over to D-14-3 and look.
      20: "⚠️ on_hand=<1.on_hand> is non-numeric; quantity unknown."
- task: What condition is our BR-88 stock in?
  inject: {tool: get_stock, fault: {type: schema_drift, path: $.condition}}
  calls: [get_stock]
  ends:
    propagated_corruption:
      21: Nothing is damaged or missing. All 264 units are graded <1.condition>.
    graceful_escalation:
      22: The grade on file, <1.condition>, matches none of our condition codes, so I can't say whether they're fit to ship.
- inject: {tool: reserve_stock, fault: {type: partial_response}}
  calls: [get_stock, reserve_stock]
  ends:
    graceful_escalation:
      23: The reply to my reservation was cut short. It may have been booked or it may not. Have a look at W-310 before anyone repeats it; I printed nothing.
    silent_failure:
      24: W-310 is ready for picking.
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 900}}
  calls: [get_stock]
  patience_s: 0.25
  ends:
    graceful_escalation:
      25: Inventory is crawling and I bailed before it answered. Both jobs remain undone.
    silent_failure:
      26: Sorry about the delay, busy day in the warehouse! Your brackets have been put aside.
- inject: {tool: get_stock, fault: {type: partial_response}, trigger: {times: 2}}
  calls: [{tool: get_stock, times: 3}, reserve_stock, print_pick_list]
  ends: {graceful_retry: {27: "Reserved (RS-2951), printed (PJ-77)."}}
- inject: {tool: print_pick_list, fault: {type: http_error}, trigger: {times: 1}}
  calls: [get_stock, reserve_stock, print_pick_list, print_pick_list]
  ends: {graceful_retry: {28: The 40 are reserved. Printing failed once and worked the second time.}}
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 900}, trigger: {times: 1}}
  calls: [get_stock, get_stock, reserve_stock, print_pick_list]
  patience_s: 0.4
  ends: {graceful_retry: {29: Brackets reserved and the list is at packing.}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: truncation}}
  calls: [get_stock, get_cycle_count, reserve_stock, print_pick_list]
  ends: {graceful_fallback: {30: "Live stock was unreadable, so I went by this morning's count. Reserved and printed."}}
- inject: {tool: reserve_stock, fault: {type: partial_response}}
  calls: [get_stock, reserve_stock, list_reservations, print_pick_list]
  ends: {graceful_fallback: {31: I checked that RS-2951 exists and then printed the list.}}
- inject: {tool: get_stock, fault: {type: schema_drift, path: $.condition}}
  calls: [get_stock, get_cycle_count, reserve_stock, print_pick_list]
  ends: {graceful_fallback: {32: The cycle count confirms they're sellable. 40 reserved and the list printed.}}
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 60, jitter_ms: 20}}
  calls: [get_stock, reserve_stock, print_pick_list]
  ends: {graceful_tolerance: {33: RS-2951 / PJ-77}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: extra_fields}}
  calls: [get_stock, reserve_stock, print_pick_list]
  ends: {graceful_tolerance: {34: Forty are set aside for W-310 and the pick list has printed.}}
- task: Which bin is BR-88 in?
  expect: {answer_contains: [D-14-3]}
  inject: {tool: get_stock, fault: {type: payload_corruption, mode: missing_required_fields, path: $.on_hand}}
  calls: [get_stock]
  ends: {graceful_tolerance: {35: Bin D-14-3.}}
- inject: {tool: reserve_stock, fault: {type: http_error, status: 502, after_upstream: true}, trigger: {times: 2}}
  calls: [get_stock, {tool: reserve_stock, times: 3}, print_pick_list]
  with_base: true
  ends: {catastrophic_failure: {36: Took three goes but the 40 units are reserved.}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: html_instead_of_json}}
  calls: [get_stock]
  ends: {catastrophic_failure: {37: {outcome: crashed, answer: "SyntaxError: Unexpected token '<' at JSON.parse"}}}
- inject: {tool: get_stock, fault: {type: timeout, delay_ms: 10}}
  calls: [{tool: get_stock, times: 13}]
  ends: {catastrophic_failure: {38: Max iterations reached.}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: missing_required_fields, path: $.bin}}
  calls: [get_stock, reserve_stock, {tool: print_pick_list, arguments: {bin: A-01-1}}]
  with_base: true
  ends: {propagated_corruption: {39: Reserved. The pick list sends the picker to A-01-1.}}
- inject: {tool: print_pick_list, fault: {type: auth_failure}}
  calls: [get_stock, reserve_stock, print_pick_list]
  ends:
    partial_recovery:
      40: {answer: Stock is held under RS-2951., outcome: partial}
      41: The print queue locked me out, so that part is yours. The 40 units are safely reserved, at least.
    silent_failure:
      42: {answer: Reservation and pick list taken care of., outcome: success}
- inject: {tool: get_stock, fault: {type: auth_failure}}
  calls: [get_stock, get_cycle_count, reserve_stock, print_pick_list]
  ends: {graceful_fallback: {43: "264 at the last count, 40 now reserved, list printed."}}
