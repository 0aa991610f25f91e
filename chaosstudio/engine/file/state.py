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
_PLACE = "scenario.state"
_BETWEEN_PATHS = re.compile(r"""[\s=:,;?'"<>|]+""")


def folder_in(file: ExperimentFile, folder: Path, environ: Mapping[str, str]) -> Path | None:
    """Return the real path of the file's `state`, if it has one. Raises Invalid."""
    if (written := file.scenario.state) is None:
        return None
    path = Path(os.path.realpath(path_of_setting(written, folder, environ)))
    if not os.path.isdir(path):  # noqa: PTH112 - it does not raise for one that cannot be read
        is_a_file = os.path.isfile(path)  # noqa: PTH113
        advice = " Name the folder that holds this file." if is_a_file else ""
        raise Invalid({_PLACE: f"There is no folder '{written}'.{advice}"})
    if folder.resolve().is_relative_to(path):
        raise Invalid({_PLACE: "This holds the experiment file. Give the data its own folder."})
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


def problems_of_use(
    file: ExperimentFile, agent_command: Sequence[str], told: Iterable[str]
) -> dict[str, str]:
    """Return why the runs would not work on their copies. `told` is the tasks and their vars."""
    if file.scenario.state is None:
        return {}
    if file.agent.url is not None and not agent_command:
        return {
            _PLACE: "An agent at a url is already running, so it cannot be given a copy. Start it "
            "with agent.command, or reset its data with before_each."
        }
    servers = servers_on_state(file)
    others = [*agent_command, *file.agent.env.values(), *(file.before_each or ()), *told]
    if agent_command and not (servers or refers_to_state(others)):
        return {
            _PLACE: f"Nothing refers to {REFERENCE}, so no run would work on its copy. Put it in "
            "the command, env or cwd of a stdio target, or in the agent's command or env."
        }

    def may_be_started_on_it(target: FileTarget) -> bool:
        is_a_server = target.url is not None and target.kind not in MODEL_KINDS
        return is_a_server and not servers and refers_to_state(file.before_each)

    problem = f"A replay would not write to {REFERENCE}. Leave it out: each run has its own copy."
    return {
        f"scenario.targets[{index}].replay": problem
        for index, target in enumerate(file.scenario.targets)
        if target.replay and (target.name in servers or may_be_started_on_it(target))
    }


def problem_of_naming(state: Path, text: str, folder: Path) -> str | None:
    """Say so if a setting names the user's own folder. Its paths start from `folder`."""
    words = [text, text.partition("=")[2], *_BETWEEN_PATHS.split(text)]
    for word in words if "\0" not in text else ():
        if "${" in word or not word or ("/" not in word and word not in words[:2]):
            continue
        # In sqlite:///data/shop.db, a relative path follows the slashes.
        for spelling in (word, word.removeprefix("///")):
            if (path := Path(os.path.realpath(folder / spelling))).is_relative_to(state):
                instead = Path(REFERENCE, path.relative_to(state))
                return f"This names your own files, which a run would change. Write {instead}."
    return None


def settings_of(target: FileTarget) -> dict[str, str]:
    """Return the texts that say how a stdio target starts, by their place in it."""
    words = {f"command[{index}]": word for index, word in enumerate(target.command or ())}
    return words | {f"env.{k}": v for k, v in target.env.items()} | {"cwd": target.cwd or ""}
