"""The rules for following an agent's results over time.

A reading is one experiment, or one run that is in none. `figures` sums up any set of readings, in
the same way as an experiment. `regression` takes an agent's readings in order and says, by
statistical tests, when a regression starts or ends. `quality` counts runs against an error budget,
and `agent_in` tells an agent's name from its version.
"""

import re

_VERSION = re.compile(r"(?:[\s@:/#]+v?\d\S*|[-_]v?\d+(?:\.\w+)*|[\s@:/#_-]+[0-9a-f]{7,40})$", re.I)


def agent_in(system_name: str) -> str:
    return _VERSION.sub("", system_name) or system_name
