"""Where each value in a run came from, and which ones had no source.

`values` extracts numbers, dates, ids and words in any spelling, and `subjects` says what a call is
about. `index` records which reply gave each value, within the memory limits of `caches`. `needs`
learns from the base run what a lost reply was needed for. `made_up` and `planted` then find the
false values that took its place: the agent's own, and those that a fault put there.
"""
