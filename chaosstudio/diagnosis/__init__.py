"""From a run's verdicts to their root cause, and a fix.

`root_cause` takes the worst episodes first. For each, `libraries` asks whether the client library
was to blame, and `defences` which defence the agent lacked. `chain` lists the steps from the fault
to the harm, and `snippets` fills in one of the wrappers in `fixes/`. `alignment` compares the run
with its base run, and `swarms` advises runs with several agents. Only `postmortem` asks a model.
"""
