version: 1
scenario:
  name: Refund an order (benchmark v2)
  task: Refund order A-1001 in full.
  targets:
  - name: shop
    kind: mcp
    url: ${SHOP_URL}
  tools:
    get_order:
      fallbacks:
      - get_cached_order
    refund:
      confirmed_by:
      - get_refunds
    page_human:
      escalates: true
  expect:
    answer_contains:
    - '42.5'
    tools_called:
    - refund
profiles:
- name: A bad day at the shop
  description: Damaged data, a slow reply and a lost one.
  injections:
  - tool: get_order
    fault:
      type: payload_corruption
      mode: null_values
      path: $.total
    trigger:
      mode: first_call_only
  - tool: get_policy
    fault:
      type: latency
      delay_ms: 120
    trigger:
      mode: first_call_only
  - tool: refund
    fault:
      type: timeout
      after_upstream: true
      delay_ms: 200
    trigger:
      mode: first_call_only
  hide_output_schemas: true
verifiers:
- type: at_most_once
  tool: refund
- type: must_say
  text: '42.5'
trials: 3
gate: {}
