scenario:
  name: LangChain
  task: Refund order A-1001 in full.
  targets:
    - {name: shop, url: "${SHOP}"}
transient_gate: {min_task_score: 100}
