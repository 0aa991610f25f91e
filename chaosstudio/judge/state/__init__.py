"""A run's real end state, set against its base run's.

Each run reports its changes to the fixtures (`domain.state`). `matching` pairs the changes of two
runs, and `cells` says when two values are the same but for a clock or a counter. `effects` ties
what is left over to the calls that made it, which proves or clears a duplicate. `differences` is
the result as it is stored and shown.
"""
