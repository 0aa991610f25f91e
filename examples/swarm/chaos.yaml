# With `.venv/bin/python services.py` running:
#   chaosstudio run -- .venv/bin/python hardened.py
version: 1
scenario:
  name: "Example: swarm"
  task: Refund order A-1001 in full.
  targets:
    - {name: model, kind: openai, url: "http://127.0.0.1:${SWARM_PORT:-9100}/v1"}
    - {name: clerk, kind: a2a, url: "http://127.0.0.1:${SWARM_PORT:-9100}/clerk"}
    - {name: cashier, kind: a2a, url: "http://127.0.0.1:${SWARM_PORT:-9100}/cashier"}
    - {name: shop, url: "${SHOP_URL:-http://127.0.0.1:9000/mcp}"}
  tools:
    clerk/SendMessage: {effect: read}
    cashier/SendMessage: {effect: write, identity: [id]}
    refund: {identity: [id]}
  expect: {answer_contains: ["42.5"], tools_called: [refund]}
  time_budget_s: 10
  prices:
    scripted: {input: 2, output: 8}
profiles: [swarm]
seed: 4 # The seed picks the key to strip. This one picks the total, which matters.
jobs: 4 # The runs are judged by their own calls, so they can share one shop.
