"""The JSON lines between the pytest plugin and its runner, each an object with a `type`.

    runner: hello {protocol}
    plugin: experiment {...}                 for each marked test, see `MarkedTest`
    runner: run {urls, variables, ...}       for each run
    plugin: ended {...} or cancel            see `RunEnding`
    runner: result {passed, label, message, ...}, error {message}, or cancelled

The end of the runner's input stops it. `functions` has the lines of a wrapped function's call.
"""

from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Spec
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.scenario import Effect

PROTOCOL = 1
"""Raise it, here and in the plugin, with any change that the other side could not read."""


class MarkedTest(Spec):
    test: str
    """Its id, by which pytest can run it again."""
    project: str
    folder: str
    file: str | None
    environ: dict[str, str] = Field(repr=False)
    profiles: tuple[Json, ...]
    """Names of presets and of the file's profiles, or whole profiles."""
    task: Json = None
    trials: Json = None
    seed: Json = None
    timeout_s: Json = None
    only: tuple[str, ...] = ()


class WrappedFunction(Spec):
    name: str
    parameters: tuple[str, ...]
    effect: Effect | None = None


class RunEnding(Spec):
    ending: Literal["passed", "failed", "crashed", "timed_out"]
    """`failed` is a failed assertion."""
    error: str = ""
    """The exception, in one line."""
    traceback: str = ""
    report: dict[str, Json] | None = None
    """What the test handed in, if anything."""
    duration_ms: float
    functions: tuple[WrappedFunction, ...] = ()
