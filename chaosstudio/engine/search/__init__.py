"""`chaosstudio explore`: searching for the smallest set of faults that breaks an agent.

There are far more combinations of tool, fault and timing than runs to spend, so the search uses
each run to choose the next ones.

1. The base run shows the `injection_points`: the tools that the agent calls, and the fields of
   their replies that it goes on to use.
2. `moves` lists the faults that can be tried on one call, each with a first guess at how likely it
   is to do harm. A field that feeds a write is a better guess than one that is never used.
3. `tree` picks the most promising moves, best first. A run that the agent survives becomes a node
   whose children add one more fault, so a fallback is tested once a fault has made the agent use
   it. Faults that the agent is known to get past share a run, to cover more in each.
4. Each chosen run is a probe (`probes`), of which only what it showed is kept. `risk` then
   raises its estimate for the kinds of move that found something, and lowers it for the rest.
5. When a probe does harm, `shrinking` repeats it to rule out chance, removes injections while it
   still fails, and bisects the count of failures or the delay to find where the agent breaks.

For an agent with a model, `sampling` takes the place of `tree` and `risk`. A model's reaction
varies and costs money, so it repeats faults, and chooses each run by its worth per model call.

`search` puts these together without I/O, and may mix in a model's `proposals`. Its choices follow
from its `plan` and its log alone, so a `checkpoint` is enough to resume it, unless `changes` shows
another agent. `runner` makes and judges the runs, `loop` saves the log, and `report` says what was
found and what was not tried.
"""
