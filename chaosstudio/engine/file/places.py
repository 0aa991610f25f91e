"""The places in an experiment file at which a variable may stand."""

import re
from collections.abc import Iterator

from chaosstudio.data.jsondata import Location, leaves, path_of
from chaosstudio.engine.file.schema import ExperimentFile

HOOKS = ("before_each", "verify", "after_each")
OF_A_TARGET = re.compile(r"scenario\.targets\[(\d+)\]\.(url|headers|command|env|cwd)")
OF_AN_INJECTION = re.compile(r"profiles\[\d+\]\.injections\[\d+\]\.arguments")
OF_A_CASE = re.compile(r"scenario\.cases\[(\d+)\]\.(task|turns|vars|expect\.answer_contains)")
FILLED_ONCE = re.compile(rf"scenario\.expect\.answer_contains|{OF_AN_INJECTION.pattern}")
STORED_FILLED = re.compile(rf"scenario\.task|{OF_A_CASE.pattern}|{FILLED_ONCE.pattern}")
"""The places that hold a task's data, which the judge needs, and not credentials."""
TAKES_VARIABLES = re.compile(
    "|".join(
        [
            STORED_FILLED.pattern,
            OF_A_TARGET.pattern,
            r"agent\.(command|env|url|headers|signing_secret)",
            *HOOKS,
        ]
    )
)


def texts_in(file: ExperimentFile) -> Iterator[tuple[str, str]]:
    """Yield each text of the file with its place, such as `agent.env.TOKEN`."""
    for location, value in leaves(file.model_dump(mode="json")):
        if isinstance(value, str):
            yield place_of(location), value


def place_of(location: Location) -> str:
    return path_of(location).removeprefix("$.").replace('["', ".").replace('"]', "")
