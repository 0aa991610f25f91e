"""The scenario's `state` in an experiment file: its folder, and what refers to it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.state import STATE_VARIABLE
from chaosstudio.engine.file.other_files import path_of_setting
from chaosstudio.engine.file.schema import ExperimentFile, FileTarget

REFERENCE = f"${{{STATE_VARIABLE}}}"
PLACE = "scenario.state"


def folder_in(file: ExperimentFile, folder: Path, environ: Mapping[str, str]) -> Path | None:
    """Return the real path of the file's `state`, if it has one. Raises Invalid."""
    if (written := file.scenario.state) is None:
        return None
    path = Path(os.path.realpath(path_of_setting(written, folder, environ)))
    if not os.path.isdir(path):  # noqa: PTH112 - it does not raise for one that cannot be read
        is_a_file = os.path.isfile(path)  # noqa: PTH113
        advice = " Name the folder that holds this file." if is_a_file else ""
        raise Invalid({PLACE: f"There is no folder '{written}'.{advice}"})
    if folder.resolve().is_relative_to(path):
        raise Invalid({PLACE: "This holds the experiment file. Give the data its own folder."})
    return path


def refers_to_state(texts: Iterable[str] | None) -> bool:
    """Whether one of the texts uses the variable, for the runner or for a shell to fill in."""
    return any(re.search(rf"\$\{{?{STATE_VARIABLE}\b", text) for text in texts or ())


def servers_on_state(file: ExperimentFile) -> list[str]:
    """Return the stdio targets that work on the run's copy."""
    targets = file.scenario.targets
    return [t.name for t in targets if refers_to_state(settings_of(t).values())]


def targets_on_state(file: ExperimentFile, agent_command: Sequence[str]) -> tuple[str, ...]:
    """Return the targets whose writes the copy may show.

    Those are the stdio targets that refer to it. With none, they are the function tools of an agent
    that does, or else the live servers, one of which `before_each` has started on it.
    """
    if servers := servers_on_state(file):
        return tuple(servers)
    targets = [t for t in file.scenario.targets if t.kind not in MODEL_KINDS]
    if refers_to_state([*agent_command, *file.agent.env.values()]):
        return tuple(t.name for t in targets if t.kind == FUNCTION_KIND)
    live = (t.name for t in targets if t.url and not t.replay)
    return tuple(live) if refers_to_state(file.before_each) else ()


def settings_of(target: FileTarget) -> dict[str, str]:
    """Return the texts that say how a stdio target starts, by their place in it."""
    words = {f"command[{index}]": word for index, word in enumerate(target.command or ())}
    return words | {f"env.{k}": v for k, v in target.env.items()} | {"cwd": target.cwd or ""}
