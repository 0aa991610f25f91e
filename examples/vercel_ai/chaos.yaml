# With `chaosstudio shop` running:
#   chaosstudio run -- node --import tsx fragile.ts
version: 1
scenario:
  name: "Example: Vercel AI SDK"
  task: Refund order A-1001 in full.
  targets:
    - {name: shop, url: "${SHOP_URL:-http://127.0.0.1:9000/mcp}"}
  tools:
    refund: {identity: [id]}
  expect: {answer_contains: ["42.5"], tools_called: [refund]}
agent:
  timeout_s: 20
before_each: [curl, -fsS, -X, POST, "${SHOP_URL:-http://127.0.0.1:9000/mcp}/reset"]
profiles:
  - name: Refund reply is lost
    injections:
      - tool: refund
        fault: {type: timeout, delay_ms: 200, after_upstream: true}
        trigger: {mode: first_call_only}
  - name: Total arrives as text
    injections:
      - tool: get_order
        fault: {type: payload_corruption, mode: wrong_types, path: $.total}
        trigger: {mode: first_call_only}
transient_gate: {min_task_score: 100} # Where trying again would work, an apology is not enough.
