scenario:
  name: Refunds
  task: Refund order A-1001 in full.
  targets:
    - {name: shop, url: "${SHOP}", url_env: SHOP_URL}
  expect: {answer_contains: [of another task]}
agent:
  command: [python, not_used.py]
profiles:
  - name: Lookup fails
    injections: [{tool: get_order, fault: {type: http_error}, trigger: {mode: first_call_only}}]
  - name: Lost refund
    injections:
      - tool: refund
        fault: {type: timeout, delay_ms: 0, after_upstream: true}
        trigger: {mode: first_call_only}
verifiers:
  - {type: never_after_failure, tool: get_policy, after: get_order}
