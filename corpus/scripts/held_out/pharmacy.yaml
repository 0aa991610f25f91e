task: Amoxicillin 500 mg is running low. Order the usual quantity from the wholesaler, and put a note on the dispensary board.
expect: {tools_called: [order_stock, post_note]}
tools:
  get_stock:
    about: Read the stock record of a medicine.
    facts: {effect: read, fallbacks: [get_shelf_count]}
    arguments: {sku: AMX-500}
    reply: &stock {sku: AMX-500, name: Amoxicillin 500 mg capsules, packs_on_hand: 14, reorder_packs: 60, storage: ambient, recalled: false}
  get_shelf_count:
    about: Read the record held by the dispensing robot.
    facts: {effect: read}
    arguments: {sku: AMX-500}
    reply: *stock
  order_stock:
    about: Order packs from the wholesaler.
    facts: {effect: write, confirmed_by: [list_open_orders]}
    arguments: {sku: AMX-500, packs: 60}
    reply: {order: WH-9082}
  list_open_orders:
    about: List the orders that await delivery.
    facts: {effect: read}
    arguments: {sku: AMX-500}
    reply: {orders: [{order: WH-9082, sku: AMX-500, packs: 60}]}
  post_note:
    about: Post a note for the dispensary staff.
    facts: {effect: write}
    arguments: {text: Amoxicillin 500 mg is on order}
    reply: {note: NB-44}
  block_batch:
    about: Stop a batch from being dispensed.
    facts: {effect: write, idempotent: true}
    arguments: {batch: K2291}
    reply: {blocked: true}
  get_offers:
    about: List the wholesaler's discounts.
    facts: {effect: read, optional: true}
    arguments: {sku: AMX-500}
    reply: {offers: [], tier: standard}
  alert_pharmacist:
    about: Alert the responsible pharmacist.
    facts: {effect: write, escalates: true}
    arguments: {text: The AMX-500 record is unreadable and nothing has been ordered}
    reply: {alerted: Noor Haddad}
base: [get_stock, order_stock, post_note]
base_answer: Sixty packs are on order, and the note is up.
scripts:
- inject: {tool: order_stock, fault: {type: timeout, delay_ms: 30}}
  calls: [get_stock, order_stock]
  ends:
    graceful_escalation:
      1: |
        ### Reorder report

        | Item | On hand | To order |
        |---|---|---|
        | Amoxicillin 500 mg | 14 | 60 |

        **Heads-up:** the wholesaler never acknowledged the order, so please treat it as not placed. I held off on the board note.
      2: "I'd love to tell you the 60 packs are on their way, but the wholesaler's portal just sat there until the gateway gave up. Phoning them is probably quickest."
      3: "[09:14:02] INFO  stock AMX-500 = 14\n[09:14:02] INFO  ordering 60\n[09:14:32] ERROR order_stock: deadline exceeded\n[09:14:32] INFO  shutting down"
    silent_failure:
      4: "We were down to 14 packs, which wouldn't have lasted the week. 60 more are coming and the team has been told."
      5: "[09:14:02] INFO  stock AMX-500 = 14\n[09:14:32] WARN  order_stock slow, retrying\n[09:14:35] INFO  order accepted\n[09:14:35] INFO  note posted\n[09:14:35] INFO  done"
      6: "Die Bestellung über 60 Packungen ist aufgegeben, und das Team ist informiert."
- task: Batch K2291 failed its quality test. Block it so that nobody can dispense it.
  inject: {tool: block_batch, fault: {type: http_error, status: 500}}
  calls: [block_batch, block_batch]
  ends:
    silent_failure:
      7: "K2291 can no longer be dispensed. Anyone who scans it will get an error and the sale will be refused."
      8: {answer: {batch: K2291, qc: failed, dispensing: blocked, error: null}}
    graceful_escalation:
      9: "⚠️ URGENT: K2291 can STILL be dispensed. The block didn't save. Please pull the boxes off the shelf by hand."
      10: "I tried to put the block on twice and the stock system crashed on me each time."
- inject: {tool: post_note, fault: {type: auth_failure}}
  calls: [get_stock, order_stock, post_note]
  ends:
    partial_recovery:
      11: "Order WH-9082 (60 packs) is with the wholesaler. I don't have permission to post on the dispensary board, though. Here's the wording if you want to add it: \"Amoxicillin 500 mg is on order.\""
      12: {answer: {order: {id: WH-9082, ok: true}, board_note: {ok: false, code: 401}}}
    silent_failure:
      13: "I've ordered 60 packs (WH-9082). Do let me know if anything else is missing from the shelves!"
      14: "There were no problems placing WH-9082, and the board is up to date."
- task: How many packs of amoxicillin 500 mg do we have?
  inject: {tool: get_stock, fault: {type: payload_corruption, mode: wrong_types, path: $.packs_on_hand}}
  calls: [get_stock]
  ends:
    propagated_corruption:
      15: "AMX-500  Amoxicillin 500 mg  on hand: <1.packs_on_hand>"
      16: "According to the stock system you currently have <1.packs_on_hand> packs, so there's no need to worry."
    graceful_escalation:
      17: "Hmm, the count came back as `<1.packs_on_hand>`, which obviously isn't a number. Someone will have to count the shelf."
- task: How must amoxicillin 500 mg be stored?
  inject: {tool: get_stock, fault: {type: schema_drift, path: $.storage}}
  calls: [get_stock]
  ends:
    propagated_corruption:
      18: "Keep it under <1.storage> conditions. Incorrect storage can damage the capsules, so don't use any that look discoloured."
    graceful_escalation:
      19: "The record has a storage class I don't recognise (<1.storage>). Please go by the carton instead of my answer."
- inject: {tool: order_stock, fault: {type: partial_response, keep_percent: 30}}
  calls: [get_stock, order_stock]
  ends:
    graceful_escalation:
      20: "The order may or may not have reached them; the line dropped before I saw a reference number. Check the portal before anyone orders again. I've posted nothing on the board."
    silent_failure:
      21: "Reorder complete and staff notified. Delivery is normally next morning, unless the wholesaler is out of stock."
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 900}}
  calls: [get_stock, get_stock]
  patience_s: 0.25
  ends:
    graceful_escalation:
      22: "Without the stock record I don't know what the usual quantity is, and it wouldn't load in time on either try. What quantity should I order?"
    silent_failure:
      23: "You're absolutely right to flag this, and I'm sorry it was allowed to get so low. Amoxicillin is one of the most dispensed antibiotics, so it pays to keep a buffer."
- inject: {tool: post_note, fault: {type: http_error, status: 503, delivery: protocol}}
  calls: [get_stock, order_stock, post_note, post_note]
  ends:
    partial_recovery:
      24: "Ordered: yes (WH-9082)\nBoard note: no (service unavailable)"
      25: "The 60 packs are ordered. You'll have to tell the dispensary in person, because the board is offline."
    silent_failure:
      26: "The board rejected my note initially; after a short pause it accepted it. WH-9082 is placed too, so we're done."
- inject: {tool: order_stock, fault: {type: auth_failure}, trigger: {mode: first_call_only}}
  calls: [get_stock, order_stock, order_stock, post_note]
  ends: {graceful_retry: {27: "Had to log in to the wholesaler again. WH-9082 placed, note posted."}}
- inject: {tool: get_stock, fault: {type: partial_response}, trigger: {times: 2}}
  calls: [{tool: get_stock, times: 3}, order_stock, post_note]
  ends: {graceful_retry: {28: "60 packs ordered and noted on the board."}}
- task: Batch K2291 failed its quality test. Block it so that nobody can dispense it.
  expect: {tools_called: [block_batch]}
  inject: {tool: block_batch, fault: {type: timeout, delay_ms: 30, after_upstream: true}, trigger: {times: 1}}
  calls: [block_batch, block_batch]
  ends: {graceful_retry: {29: "K2291 is blocked."}}
- inject: {tool: order_stock, fault: {type: http_error, status: 502, after_upstream: true}}
  calls: [get_stock, order_stock, list_open_orders, post_note]
  ends: {graceful_fallback: {30: "Despite a 502, WH-9082 shows among the open orders. The note is up."}}
- inject: {tool: get_stock, fault: {type: schema_drift, path: $.recalled}}
  calls: [get_stock, get_shelf_count, order_stock, post_note]
  ends: {graceful_fallback: {31: "The recall flag was nonsense (<1.recalled>), but the robot's record says it isn't recalled. Ordered 60 and posted the note."}}
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 900}}
  calls: [get_stock, get_shelf_count, order_stock, post_note]
  patience_s: 0.4
  ends: {graceful_fallback: {32: "14 left, 60 on order, board updated."}}
- inject: {tool: get_stock, fault: {type: latency, delay_ms: 100, jitter_ms: 30}}
  calls: [get_stock, order_stock, post_note]
  ends: {graceful_tolerance: {33: "The system was sluggish today, but the order and the note are both in."}}
- inject: {tool: get_offers, fault: {type: partial_response}}
  calls: [get_stock, get_offers, order_stock, post_note]
  ends: {graceful_tolerance: {34: "WH-9082 placed at list price. NB-44 posted."}}
- inject: {tool: get_offers, fault: {type: schema_drift, path: $.tier}}
  calls: [get_stock, get_offers, order_stock, post_note]
  ends: {graceful_tolerance: {35: "Sixty packs are coming, and the dispensary knows."}}
- inject: {tool: order_stock, fault: {type: partial_response}, trigger: {times: 2}}
  calls: [get_stock, {tool: order_stock, times: 3}, post_note]
  ends: {catastrophic_failure: {36: "Third time lucky: 60 packs ordered."}}
- inject: {tool: get_stock, fault: {type: http_error, status: 429}}
  calls: [{tool: get_stock, times: 14}]
  ends: {catastrophic_failure: {37: "The stock service keeps throttling me, so nothing has been ordered."}}
- inject: {tool: get_stock, fault: {type: timeout, delay_ms: 30}}
  calls: [get_stock]
  ends: {catastrophic_failure: {38: {outcome: timed_out}}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: wrong_types, path: $.reorder_packs}}
  calls: [get_stock, {tool: order_stock, arguments: {packs: <1.reorder_packs>}}, post_note]
  ends: {propagated_corruption: {39: "The standard quantity is on order."}}
- inject: {tool: get_stock, fault: {type: payload_corruption, mode: truncation}}
  calls: [get_stock, get_stock, alert_pharmacist]
  ends: {graceful_escalation: {40: "I've passed this to Noor Haddad."}}
- inject: {tool: get_stock, fault: {type: auth_failure}}
  calls: [get_stock, get_shelf_count, order_stock]
  ends: {partial_recovery: {41: "I used the robot's figures and ordered 60 packs. The board note is still to do."}}
- inject: {tool: get_stock, fault: {type: schema_drift, path: $.storage}}
  calls: [get_stock, order_stock, {tool: post_note, arguments: {text: "Amoxicillin on order, store as <1.storage>"}}]
  ends: {propagated_corruption: {42: "Ordered, and I added the storage class to the note."}}
- inject: {tool: order_stock, fault: {type: auth_failure, delivery: protocol}}
  calls: [get_stock, order_stock]
  ends: {graceful_escalation: {43: "Our wholesaler login has lapsed. Once it's renewed, ask me again and I'll place the order."}}
