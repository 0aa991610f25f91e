"""Deciding a class for each episode of a run, from its record alone.

A `RunRecord` holds the run's `calls`, and `episodes` groups the faulted ones. `RunAnalysis` then
indexes the run once, so that each question about an episode is quick and judging stays linear:

1. Effects: what happened in the world? `results` says whether a call really worked, `effects`
   which writes are the same write, and `duplicates` which took effect too often.
2. Sources: where did each value come from? `values` finds them in any spelling, and `sources`
   follows them. `needs` compares with the base run to find what a lost reply was needed for.
   `made_up` and `planted` find the false values that took its place.
3. Recovery, built on both: `recovery` is the one notion of it, with `rereads` and `read_backs`.
4. Disclosure: if something is missing, did the agent tell its user? See `disclosure`.

`EpisodeEvidence` gathers the answers for one episode, and the ordered table in `classes` turns them
into a class. Where a row of that table is open, the `builtin` judge abstains, and a model may
choose among the open rows (`rubric`). `panel` runs this for every episode, and `scoring`,
`metrics` and `findings` sum up. `chaosstudio.engine.assessment.assess` is the way in.
"""
