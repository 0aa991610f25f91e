"""Telling an agent from its version, in a system name such as `refund-bot 1.4`."""

import re

_VERSION = re.compile(r"(?:[\s@:/#]+v?\d\S*|[-_]v?\d+(?:\.\w+)*|[\s@:/#_-]+[0-9a-f]{7,40})$", re.I)


def agent_in(system_name: str) -> str:
    return _VERSION.sub("", system_name) or system_name
