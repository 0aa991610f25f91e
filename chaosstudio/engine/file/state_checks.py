"""Checking that an experiment's runs will work on their copies of `state`, and on nothing else."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.state import STATE_VARIABLE
from chaosstudio.engine.file.schema import ExperimentFile, FileTarget
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state import (
    PLACE,
    REFERENCE,
    refers_to_state,
    servers_on_state,
    settings_of,
)
from chaosstudio.engine.file.variables import expand

_BETWEEN_PATHS = re.compile(r"""[\s=:,;?'"<>|]+""")


def check_state(setup: Setup) -> None:
    """Raise ConfigError if a run could change the original folder, or would ignore its copy."""
    if (original := setup.state_folder) is None:
        return
    named = (
        (at, _problem_of_naming(original, text, start)) for at, text, start in _settings(setup)
    )
    setup.refuse({place: problem for place, problem in named if problem})
    setup.refuse(_problems_of_cases(setup, original))
    of_cases = ((case.all_asked, *case.vars.values()) for case in setup.cases.values())
    told = [setup.task, *(text for texts in of_cases for text in texts)]
    setup.refuse(_problems_of_use(setup.file, setup.command, told))


def _settings(setup: Setup) -> Iterator[tuple[str, str, Path]]:
    """Yield the place, text and starting folder of each setting of the agent and its servers."""
    run = setup.variables_for_checks | {STATE_VARIABLE: os.devnull}
    agent = {f"env.{name}": value for name, value in setup.file.agent.env.items()}
    agent |= {f"command[{index}]": word for index, word in enumerate(setup.command)}
    for place, text in agent.items():
        yield f"agent.{place}", expand(text, setup.environ | run), setup.folder
    for index, target in enumerate(setup.file.scenario.targets):
        in_env_file = {"env_file": " ".join(setup.env_files[target.name].values())}
        for place, text in (in_env_file | settings_of(target)).items():
            start = setup.folder if place == "cwd" else setup.folder_of(target, run)
            filled = expand(text, setup.environ | setup.env_files[target.name] | run)
            yield f"scenario.targets[{index}].{place}", filled, start


def _problems_of_cases(setup: Setup, original: Path) -> dict[str, str]:
    """Name a case's variable that leads to the user's own folder. Every process gets it."""
    variables = {
        text: f"{name} in the case '{case.id}'"
        for case in setup.cases.values()
        for name, text in case.vars.items()
    }
    for text, variable in variables.items():
        if problem := _problem_of_naming(original, text, setup.folder):
            return {"scenario.cases": f"{variable}: {problem}"}
    return {}


def _problems_of_use(
    file: ExperimentFile, agent_command: Sequence[str], told: Iterable[str]
) -> dict[str, str]:
    """Return why the runs would not work on their copies. `told` is the tasks and their vars."""
    if file.scenario.state is None:
        return {}
    if file.agent.url is not None and not agent_command:
        return {
            PLACE: "An agent at a url is already running, so it cannot be given a copy. Start it "
            "with agent.command, or reset its data with before_each."
        }
    servers = servers_on_state(file)
    others = [*agent_command, *file.agent.env.values(), *(file.before_each or ()), *told]
    if agent_command and not (servers or refers_to_state(others)):
        return {
            PLACE: f"Nothing refers to {REFERENCE}, so no run would work on its copy. Put it in "
            "the command, env or cwd of a stdio target, or in the agent's command or env."
        }

    def may_be_started_on_it(target: FileTarget) -> bool:
        is_a_server = target.url is not None and target.kind not in MODEL_KINDS
        return is_a_server and not servers and refers_to_state(file.before_each)

    problem = f"A replay would not write to {REFERENCE}. Leave it out: each run has its own copy."
    return {
        f"scenario.targets[{index}].replay": problem
        for index, target in enumerate(file.scenario.targets)
        if target.replay is True and (target.name in servers or may_be_started_on_it(target))
    }


def _problem_of_naming(state: Path, text: str, folder: Path) -> str | None:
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
