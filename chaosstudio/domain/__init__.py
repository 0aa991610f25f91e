"""The values that all other packages share. Nothing here does I/O.

- Before a run: the `scenario`, with its `mocks`, its targets' `kinds` and their `tools`.
- During it: `events` record each call. A fault changes a `reply`, whose data is a `document`. A
  `recording` answers for a mocked or replayed target.
- After it: the agent's `report`, the judge's `verdicts`, and `statistics` over trials.
- About a call: `operations` says what it does, and `identity` whether it repeats another.
"""
