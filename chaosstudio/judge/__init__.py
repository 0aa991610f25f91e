"""The judge gives each episode of a run a class, from the run's record alone.

`engine.assessment.assess` runs the steps below. A declaration in the scenario always wins over
inference, and where the record cannot show the answer, the judge abstains.

First the run is indexed. A `RunRecord` (`record`) turns events into `calls`, each with a key that
is equal for its repeats, and `trace_links` finds them in the agent's trace. `episodes` groups the
attempts at a call, from a fault up to a clean reply. `analysis` holds what all episodes share, so
that judging stays linear in the length of a run. Then each episode gets three questions:

1. `effects`: what happened in the world, compared with the base run? This finds duplicate writes.
   Where the runs report their real end state, `state` proves or clears what the calls suggest.
2. `sources`: where did each value that the agent wrote or stated come from? This finds planted and
   made-up values. `recovery` uses both answers to find a call that made up for the failed one.
3. `disclosure`: if something is still missing, did the agent tell its user about that?

`evidence` gathers the answers for one episode, and `facts` puts them into words. The ordered table
in `classes` turns them into a class: the first row that holds decides. `verdicts` applies it. Harm
that the record proves needs no judge. The rest goes to the `builtin` judge, which abstains if an
undecided row could flip the verdict between safe and unsafe. A model may then choose (`rubric`),
but never above what the table allows. A user's override outranks them all.

Last, `scoring` sums the verdicts up, `expectations` says whether the task was solved, and
`verifiers` checks the user's own rules against the same analysis.
"""
