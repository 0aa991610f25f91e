version: 1

scenario:
  name: Shop clerk
  cases: cases.csv
  state: fixtures/
  targets:
    - name: shop
      command: [.venv/bin/mcp-server-sqlite, --db-path, "${CHAOS_STATE}/shop.db"]

agent:
  command: [.venv/bin/python, agent.py]

profiles:
  - name: A read fails once
    injections:
      - tool: read_query
        fault: {type: http_error, status: 503}
        trigger: {mode: first_call_only}
  - name: A write's reply is lost
    injections:
      - tool: write_query
        fault: {type: timeout, after_upstream: true, delay_ms: 200}
        trigger: {mode: first_call_only}
