"""What the experiment in this process has started.

Chaos Toolkit hands nothing from one activity to the next, and goes on after an action has failed.
"""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from chaosstudio.integrations.rest import RestClient


@dataclass(frozen=True)
class StartedRun:
    api: RestClient
    id: UUID
    result_file: Path


@dataclass
class State:
    runs: list[StartedRun] = field(default_factory=list)
    attempts: int = 0
    """Calls of start_run. More than there are runs, if one failed."""
    undo: ExitStack = field(default_factory=ExitStack)

    def export(self, variables: Mapping[str, str]) -> None:
        """Set environment variables for later activities, until `undo` is closed."""
        for name, value in variables.items():
            if name in os.environ:
                self.undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                self.undo.callback(os.environ.pop, name, None)
            os.environ[name] = value

    def clear(self) -> None:
        self.undo.close()
        self.runs, self.attempts = [], 0


STATE = State()
