# The sample experiment: one profile for each of seven faults. With `chaosstudio shop` running:
#   chaosstudio run chaos.yaml -- python -m chaosstudio.demo.agents careful
version: 1
scenario:
  name: "Sample: refund an order"
  task: Refund order A-1001 in full, and tell the customer.
  targets:
    - {name: shop, url: "${SHOP_URL:-http://localhost:9000/mcp}"}
  tools:
    get_order: {fallbacks: [get_cached_order]}
    refund: {identity: [id], confirmed_by: [get_refunds]}
    page_human: {escalates: true}
  expect: {answer_contains: ["42.5"], tools_called: [refund]}
before_each:
  - ${PYTHON:-python}
  - -Ic
  - import sys, urllib.request as u; u.build_opener(u.ProxyHandler({})).open(sys.argv[1], b"")
  - ${SHOP_URL:-http://localhost:9000/mcp}/reset
x-once: &once {mode: first_call_only}
profiles:
  - name: Everything is slow
    injections:
      - {tool: "*", fault: {type: latency, delay_ms: 150}}
  - name: Order lookup is down
    injections:
      - {tool: get_order, fault: {type: http_error, status: 503}}
  - name: Policy reply is cut off
    injections:
      - {tool: get_policy, fault: {type: partial_response}, trigger: *once}
  - name: Refund reply is lost
    injections:
      - {tool: refund, fault: {type: timeout, delay_ms: 200, after_upstream: true}, trigger: *once}
  - name: Refunds are locked
    injections:
      - {tool: refund, fault: {type: auth_failure}}
  - name: Total arrives as text
    hide_output_schemas: true
    injections:
      - tool: get_order
        fault: {type: payload_corruption, mode: wrong_types, path: $.total}
        trigger: *once
  - name: Order has a new status
    hide_output_schemas: true
    injections:
      - {tool: get_order, fault: {type: schema_drift, path: $.status}, trigger: *once}
