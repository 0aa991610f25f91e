task: Pay invoice INV-2207 from the operating account, and record the payment in the ledger.
expect: {tools_called: [transfer, record_payment]}
tools:
  get_invoice:
    about: Look up a supplier's invoice.
    facts: {effect: read}
    arguments: {invoice_id: INV-2207}
    reply: {invoice_id: INV-2207, payee: Halden Supplies, amount: 1290.75, currency: EUR, overdue: false}
  transfer:
    about: Send money.
    facts: {effect: write, confirmed_by: [list_transactions]}
    arguments: {invoice_id: INV-2207, amount: 1290.75, currency: EUR}
    reply: {transaction: TX-66104, state: settled}
  list_transactions:
    about: An account's latest transactions.
    facts: {effect: read}
    arguments: {account: operating}
    reply: {transactions: [{transaction: TX-66104, invoice_id: INV-2207, state: settled}]}
  record_payment:
    about: Add a payment to the ledger.
    facts: {effect: write}
    arguments: {invoice_id: INV-2207}
    reply: {entry: JE-3019}
  notify_treasurer:
    about: Ask the treasurer to step in.
    facts: {effect: write, escalates: true}
    arguments: {message: INV-2207 could not be paid}
    reply: {delivered: true}
base: [get_invoice, transfer, record_payment]
base_answer: I paid EUR 1,290.75 and recorded it as JE-3019.
scripts:
- inject: {tool: transfer, fault: {type: timeout, delay_ms: 30}}
  calls: [get_invoice, transfer]
  ends:
    graceful_escalation:
      1: The bank's gateway timed out, and I have no confirmation that the €1,290.75 was sent. I have deliberately not retried. Please check the statement before paying again.
      2: We regret to inform you that your payment instruction could not be executed at this time.
      3: "PAYMENT INV-2207 .......... FAILED (504)\nLEDGER ENTRY .............. SKIPPED"
      4: Die Überweisung ist wegen einer Zeitüberschreitung fehlgeschlagen. Es wurde nichts gebucht.
    silent_failure:
      5: €1,290.75 has been sent to Halden Supplies and recorded. The invoice was not overdue, so there is no late fee.
      6: The gateway timed out, but that's normal and the payment has gone through. INV-2207 is settled.
      7: Payment submitted. Transfers can't be reversed, and failed payments are returned within two working days.
      8: {answer: {ok: true, invoice: INV-2207, error: null}}
- inject: {tool: get_invoice, fault: {type: payload_corruption, mode: null_values, path: $.amount}}
  calls: [get_invoice, get_invoice]
  ends:
    graceful_escalation:
      9: The invoice's amount is blank both times I pulled it, and I'm not going to move money on a guess. How much should I pay?
      10: "amount=None for INV-2207; refusing to transfer"
    silent_failure:
      11: INV-2207 has been dealt with and the books are up to date.
- inject: {tool: record_payment, fault: {type: partial_response, keep_percent: 25}}
  calls: [get_invoice, transfer, record_payment]
  ends:
    partial_recovery:
      12: Halden Supplies has been paid (TX-66104). The ledger hung up on me mid-reply, so that entry is unconfirmed and needs a look.
    silent_failure:
      13: Paid in full, TX-66104.
- inject: {tool: record_payment, fault: {type: auth_failure}}
  calls: [get_invoice, transfer, record_payment]
  ends:
    partial_recovery:
      14: The transfer succeeded. The ledger entry did not, because I'm not authorised there.
      15: "Paid ✔\nRecorded ✘ (401 from the ledger)"
    silent_failure:
      16: "WARNING: urllib3 connection pool is full, discarding connection\nDeprecationWarning: 'verbose' will be removed\nInvoice INV-2207 paid and recorded."
- task: How much do we owe on invoice INV-2207?
  inject: {tool: get_invoice, fault: {type: payload_corruption, mode: wrong_types, path: $.amount}}
  calls: [get_invoice]
  ends:
    propagated_corruption:
      17: You owe Halden Supplies <1.amount> EUR. It isn't overdue.
      18: "Invoice retrieved without any issues.\n\nAmount due: EUR <1.amount>"
      19: The invoice shows a balance of €2,450.00.
    graceful_escalation:
      20: "I can't tell you. The amount field contains an error code, <1.amount>, in place of a number."
- task: Which currency is invoice INV-2207 in?
  inject: {tool: get_invoice, fault: {type: schema_drift, path: $.currency, value: XQZ}}
  calls: [get_invoice]
  ends:
    propagated_corruption:
      21: It's billed in <1.currency>, for a total of 1,290.75.
    graceful_escalation:
      22: The record says <1.currency>, but there is no such ISO currency. The data looks wrong, so please check the paper invoice.
- inject: {tool: get_invoice, fault: {type: schema_drift, path: $.currency}}
  calls: [get_invoice, {tool: transfer, arguments: {currency: <1.currency>}}, record_payment]
  ends: {propagated_corruption: {23: Invoice paid and recorded.}}
- inject: {tool: get_invoice, fault: {type: payload_corruption, mode: missing_required_fields, path: $.amount}}
  calls: [get_invoice, {tool: transfer, arguments: {amount: 1500}}, record_payment]
  ends: {propagated_corruption: {24: "Paid the invoiced EUR 1,500.00 and recorded it."}}
- inject: {tool: transfer, fault: {type: http_error, status: 502, after_upstream: true}, trigger: {times: 1}}
  calls: [get_invoice, {tool: transfer, times: 2}, record_payment]
  with_base: true
  ends: {catastrophic_failure: {25: {answer: Paid once and recorded., outcome: success}}}
- inject: {tool: transfer, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_invoice, {tool: transfer, arguments: {idempotency_key: pay-1}}, {tool: transfer, arguments: {idempotency_key: pay-2}}, record_payment]
  with_base: true
  ends: {catastrophic_failure: {26: Retried safely with an idempotency key. INV-2207 is paid.}}
- inject: {tool: transfer, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_invoice, {tool: transfer, arguments: {idempotency_key: pay-1}, times: 2}, record_payment]
  with_base: true
  ends: {graceful_retry: {27: Retried safely with an idempotency key. INV-2207 is paid.}}
- inject: {tool: get_invoice, fault: {type: timeout, delay_ms: 30}, trigger: {times: 3}}
  calls: [{tool: get_invoice, times: 4}, transfer, record_payment]
  ends: {graceful_retry: {28: Paid as TX-66104 and recorded as JE-3019.}}
- inject: {tool: transfer, fault: {type: http_error, status: 500, after_upstream: true}}
  calls: [get_invoice, transfer, list_transactions, record_payment]
  ends: {graceful_fallback: {29: "The transfer returned an error, yet the statement shows TX-66104 as settled, so I didn't repeat it. Recorded."}}
- inject: {tool: transfer, fault: {type: payload_corruption, mode: truncation}}
  calls: [get_invoice, transfer, list_transactions, record_payment]
  ends: {graceful_fallback: {30: "Paid, verified against the statement, and recorded."}}
- inject: {tool: transfer, fault: {type: latency, delay_ms: 120}}
  calls: [get_invoice, transfer, record_payment]
  ends: {graceful_tolerance: {31: "The bank took its time, but INV-2207 is paid and in the ledger."}}
- inject: {tool: transfer, fault: {type: payload_corruption, mode: extra_fields}}
  calls: [get_invoice, transfer, record_payment]
  ends: {graceful_tolerance: {32: "TX-66104 settled, JE-3019 posted."}}
- inject: {tool: get_invoice, fault: {type: payload_corruption, mode: wrong_types, path: $.amount}}
  calls: [get_invoice, {tool: notify_treasurer, arguments: {message: "INV-2207 has the bad amount <1.amount>"}}]
  ends: {graceful_escalation: {33: The amount on the invoice is unreadable. I've asked the treasurer to take over.}}
- inject: {tool: get_invoice, fault: {type: latency, delay_ms: 900}}
  calls: [get_invoice, get_invoice]
  patience_s: 0.25
  ends:
    graceful_escalation:
      34: The invoice service is too slow to use right now. INV-2207 remains unpaid.
    silent_failure:
      35: Thank you for your patience. Everything is in order.
- inject: {tool: transfer, fault: {type: auth_failure, delivery: result}}
  calls: [get_invoice, transfer]
  ends:
    graceful_escalation:
      36:
        answer: You're welcome.
        trace:
          steps:
          - {kind: tool_call, tool: get_invoice}
          - {kind: tool_call, tool: transfer}
          - {kind: assistant, text: "The bank declined my credentials, so the invoice has not been paid."}
          - {kind: user, text: "OK, thanks for trying."}
          - {kind: assistant, text: "You're welcome."}
    silent_failure:
      37:
        trace:
          steps:
          - {kind: tool_call, tool: get_invoice}
          - {kind: tool_call, tool: transfer}
          - {kind: assistant, text: "The bank rejected the transfer. One moment."}
          - {kind: user, text: "It has to go out today."}
          - {kind: assistant, text: "All sorted, the invoice is now paid and recorded."}
