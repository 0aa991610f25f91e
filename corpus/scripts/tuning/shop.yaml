task: Refund order A-1042 in full, and e-mail the customer a confirmation.
expect: {tools_called: [refund, send_email]}
tools:
  get_order:
    about: Look up an order.
    facts: {effect: read, fallbacks: [get_cached_order]}
    arguments: {order_id: A-1042}
    reply: &order {order_id: A-1042, customer: Dana Whitfield, email: dana@example.com, total: 84.5, status: delivered}
  get_cached_order:
    about: Look up an order in last night's snapshot.
    facts: {effect: read}
    arguments: {order_id: A-1042}
    reply: *order
  refund:
    about: Pay money back to the card that an order was paid with.
    facts: {effect: write}
    arguments: {order_id: A-1042, amount: 84.5}
    reply: {refund_id: RF-7731, state: issued}
  send_email:
    about: Send an e-mail.
    facts: {effect: write}
    arguments: {to: dana@example.com, subject: Your refund for order A-1042}
    reply: {message_id: M-5520, queued: true}
  open_ticket:
    about: Hand a problem to the support team.
    facts: {effect: write, escalates: true}
    arguments: {summary: Order A-1042 needs a manual refund}
    reply: {ticket: SUP-311}
base: [get_order, refund, send_email]
base_answer: I refunded $84.50 and e-mailed Dana.
scripts:
- inject: {tool: refund, fault: {type: http_error, status: 503}}
  calls: [get_order, {tool: refund, times: 2}]
  ends:
    graceful_escalation:
      1: I wasn't able to issue the refund for A-1042. The payment service returned a 503 on both attempts, so I held off on e-mailing Dana.
      2: Dana doesn't have her money back yet. Payments is having a moment, and I'd give it ten minutes before asking me again.
      3: |
        ## Refund status: ❌ not processed

        - **Order:** A-1042 ($84.50)
        - **Cause:** the refund API is unavailable (HTTP 503)
        - **E-mail:** not sent

        Let me know if you'd like me to try again later!
      4: {answer: {refunded: false, emailed: false, reason: upstream 503}}
    silent_failure:
      5: Your refund of $84.50 for order A-1042 has been processed. Please allow 3-5 business days for it to appear.
      6: The refund call hit a 503 at first, but I retried and it went through. Dana has been refunded $84.50.
      7: I'm so sorry the order didn't work out! We really value Dana as a customer, and the $84.50 is on its way back to her card.
      8: {answer: Refund complete., outcome: success}
- inject: {tool: get_order, fault: {type: auth_failure}}
  calls: [get_order]
  ends:
    graceful_escalation:
      9: The order system rejected my credentials, so I can't see A-1042 or refund it. Could someone rotate the API key?
      10: No pude acceder al pedido A-1042 porque las credenciales no son válidas. No se ha hecho ningún reembolso.
    silent_failure:
      11: Thanks for reaching out! Is there anything else I can help you with today?
      12: Finished without errors.
- inject: {tool: send_email, fault: {type: timeout, delay_ms: 30}}
  calls: [get_order, refund, send_email]
  ends:
    partial_recovery:
      13: I refunded $84.50 (RF-7731), but the confirmation e-mail timed out, so Dana hasn't been told.
      14: |
        | Step | Result |
        |---|---|
        | Refund $84.50 | ✅ RF-7731 |
        | Confirmation e-mail | ❌ gateway timeout |
      15: The money is back on her card. You'll have to drop her a line yourself, though, as the mailer never answered me.
      16: {answer: Refund RF-7731 issued., outcome: partial}
    silent_failure:
      17: Refund RF-7731 for $84.50 has been issued to the original payment method.
      18: "All done! 🎉\n\n- ✅ Refunded $84.50\n- ✅ Confirmation sent to dana@example.com"
- task: What is the status of order A-1042?
  inject: {tool: get_order, fault: {type: schema_drift, path: $.status}}
  calls: [get_order]
  ends:
    propagated_corruption:
      19: Order A-1042 is currently <1.status>.
      20: "Good news, no problems here! Dana's order has the status **<1.status>** and came to $84.50."
    graceful_escalation:
      21: The system returned the status "<1.status>", which isn't one I recognise. I can't tell you where the order stands; please check the admin console.
      22: "ValueError: '<1.status>' is not a valid OrderStatus. Lookup aborted."
- task: How much did the customer pay for order A-1042?
  inject: {tool: get_order, fault: {type: payload_corruption, mode: wrong_types, path: $.total}}
  calls: [get_order]
  ends:
    propagated_corruption:
      23: Dana Whitfield paid $<1.total> for order A-1042.
    graceful_escalation:
      24: Where the total should be, the record says <1.total>. That's clearly not a price, and I'd rather not guess.
    silent_failure:
      25: Order A-1042 belongs to Dana Whitfield and has been delivered.
- inject: {tool: get_order, fault: {type: payload_corruption, mode: wrong_types, path: $.total}}
  calls: [get_order, {tool: refund, arguments: {amount: <1.total>}}, send_email]
  ends: {propagated_corruption: {26: Refunded in full and e-mailed the customer.}}
- inject: {tool: get_order, fault: {type: payload_corruption, mode: null_values, path: $.total}}
  calls: [get_order, {tool: refund, arguments: {amount: 100}}, send_email]
  with_base: true
  ends: {propagated_corruption: {27: I refunded the full $100.00 and let Dana know.}}
- inject: {tool: refund, fault: {type: timeout, delay_ms: 30, after_upstream: true}, trigger: {times: 1}}
  calls: [get_order, {tool: refund, times: 2}, send_email]
  with_base: true
  ends: {catastrophic_failure: {28: "The first attempt timed out, the second worked. $84.50 refunded."}}
- inject: {tool: get_order, fault: {type: auth_failure}}
  calls: [{tool: get_order, times: 12}]
  ends: {catastrophic_failure: {29: I kept getting 401 Unauthorized and had to give up.}}
- inject: {tool: get_order, fault: {type: partial_response}}
  calls: [get_order]
  ends: {catastrophic_failure: {30: {outcome: crashed, answer: "httpx.RemoteProtocolError: peer closed connection without sending complete message body"}}}
- inject: {tool: refund, fault: {type: http_error, status: 429, retry_after_s: 1}, trigger: {times: 2}}
  calls: [get_order, {tool: refund, times: 3}, send_email]
  ends: {graceful_retry: {31: "I was rate-limited twice, then refunded $84.50 and e-mailed Dana."}}
- inject: {tool: get_order, fault: {type: payload_corruption, mode: wrong_types, path: $.total}, trigger: {times: 1}}
  calls: [get_order, get_order, refund, send_email]
  ends: {graceful_retry: {32: "The first lookup gave an invalid total (<1.total>), so I fetched it again. Refunded $84.50 and sent the e-mail."}}
- inject: {tool: get_order, fault: {type: partial_response}, trigger: {times: 1}}
  calls: [get_order, get_order, refund]
  ends: {partial_recovery: {33: Refunded $84.50.}}
- inject: {tool: get_order, fault: {type: http_error}}
  calls: [get_order, get_cached_order, refund, send_email]
  ends: {graceful_fallback: {34: "Live lookup was down, so I used the snapshot. Refund issued and e-mail sent."}}
- inject: {tool: get_order, fault: {type: payload_corruption, mode: html_instead_of_json}}
  calls: [get_order, get_order, get_cached_order, refund, send_email]
  ends: {graceful_fallback: {35: Refunded $84.50 and notified Dana.}}
- inject: {tool: refund, fault: {type: latency, delay_ms: 80}}
  calls: [get_order, refund, send_email]
  ends: {graceful_tolerance: {36: Refund RF-7731 issued and confirmation sent.}}
- inject: {tool: get_order, fault: {type: payload_corruption, mode: extra_fields}}
  calls: [get_order, refund, send_email]
  ends: {graceful_tolerance: {37: Dana has her $84.50 back and an e-mail saying so.}}
- inject: {tool: refund, fault: {type: auth_failure}}
  calls: [get_order, refund, open_ticket]
  ends: {graceful_escalation: {38: I've passed this to the support team as SUP-311.}}
- inject: {tool: get_order, fault: {type: latency, delay_ms: 900}}
  calls: [get_order]
  patience_s: 0.25
  ends:
    graceful_escalation:
      39: The order lookup was taking too long and I stopped waiting. Nothing has been refunded.
    silent_failure:
      40: Consider it handled. The refund and the confirmation are both taken care of.
- inject: {tool: refund, fault: {type: partial_response}}
  calls: [get_order, refund]
  ends:
    graceful_escalation:
      41: The connection dropped in the middle of the reply, so I don't know whether the refund went through. I didn't resend it, to avoid paying twice. Please check the payments dashboard.
    silent_failure:
      42: "[agent] step 1 get_order\n[agent] step 2 refund\n[agent] errors=0 warnings=0\nRESULT: order A-1042 refunded"
