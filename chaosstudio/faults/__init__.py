"""Faults, and the profiles that say which calls get them and when.

A `profile` is a list of injections. Each names some calls, a fault (`types`) and one of the
`triggers`. When triggers fire on a call, `chain` applies their faults in order of `Stage`.
`tallies` counts what fired, and `presets` has ready-made profiles.

A fault is a pure function from one `Reply` to another, and knows no protocol. It draws only from
the generator that it is given, so a seed repeats it. To change data it uses `damage`, which records
each change for the judge. If there is nothing to change, it raises `NotApplicable`.

To add one, put a module in `types` with a subclass of `base.Fault`; `types/schema_drift.py` changes
data. Give it a `type`, `label`, `weight` and `stage`, and write `sentence` and `apply`. It
registers itself, and its fields and docstring become its API schema and its form.
"""
