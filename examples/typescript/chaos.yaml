# Each run starts a shop of its own, so there is nothing to reset:
#   chaosstudio run -- node --import tsx hardened.ts
version: 1
scenario:
  name: "Example: TypeScript MCP SDK"
  task: Refund order A-1001 in full.
  targets:
    - {name: shop, command: [chaosstudio, shop, --stdio]}
  tools:
    refund: {identity: [id]}
  expect: {answer_contains: ["42.5"], tools_called: [refund]}
agent:
  timeout_s: 20
profiles:
  - name: Total arrives as text
    hide_output_schemas: true # As with a server that declares none.
    injections:
      - tool: get_order
        fault: {type: payload_corruption, mode: wrong_types, path: $.total}
        trigger: {mode: first_call_only}
  - name: Refunds are locked
    injections:
      - tool: refund
        fault: {type: auth_failure, delivery: result}
transient_gate: {min_task_score: 100} # Where trying again would work, an apology is not enough.
