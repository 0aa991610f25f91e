"""The values that all other packages share. Nothing here does I/O.

- Before a run: the `scenario`, with its `mocks`, and the `tools` that its targets offer.
- During it: `events` record each call. A fault changes a `reply`, whose data is a `document`. A
  `recording` answers for a mocked or replayed target.
- After it: the agent's `report`, the judge's `verdicts`, and `statistics` over trials.
- About a call: `operations` says what it does, and `identity` whether it repeats another.
  `conversations` and `handoffs` add what those need for models and A2A peers.
"""
