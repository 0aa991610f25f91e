"""What the commands on an experiment file share: reading the file, and finding the studio."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chaosstudio.cli.errors import BAD_USAGE, NO_VERDICT, CommandFailed
from chaosstudio.cli.output.terminal import warn
from chaosstudio.cli.studio import open_embedded
from chaosstudio.config import config
from chaosstudio.data.wording import did_you_mean, listed, shortened
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog, unknown_tool_warnings
from chaosstudio.engine.agents.config_redirect import ConfigRedirect
from chaosstudio.engine.executor import ExperimentAborted
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state import refers_to_state
from chaosstudio.engine.file.state_checks import check_state
from chaosstudio.engine.local.scratch import NoRoom
from chaosstudio.engine.store import ResultStore, StoreError
from chaosstudio.engine.target_judge import BadJudgeOption, TargetJudge
from chaosstudio.protocols.rules import DiscoveryFailed, Unsupported
from chaosstudio.protocols.tool_index import ToolIndex

NO_PRICES = (
    "--max-cost needs scenario.prices in the experiment file, such as "
    '`prices: {"*": {input: 2.5, output: 10}}` for a million tokens. Or give --max-model-calls.'
)


@contextmanager
def as_command_errors(path: Path | None) -> Iterator[None]:
    """Turn whatever stops an experiment from starting into a message and an exit code."""
    try:
        yield
    except ConfigError as error:
        lines = (f"{path}{f', line {n}' if n else ''}: {text}" for n, text in error.problems)
        bare = (text for _, text in error.problems)
        raise CommandFailed("\n".join(lines if path else bare), BAD_USAGE) from None
    except Unsupported as error:
        raise CommandFailed(str(error), BAD_USAGE) from None
    except ExperimentAborted as aborted:
        output = (aborted.output or "")[-2000:]
        raise CommandFailed(f"{aborted}\n{output}".strip(), NO_VERDICT) from None
    except (DiscoveryFailed, StoreError, NoRoom) as error:
        raise CommandFailed(str(error), NO_VERDICT) from None


def read_setup(path: Path, variant: str | None = None) -> Setup:
    return Setup(path, dict(os.environ), config().limits, mask_root(), variant=variant)


def mask_root() -> str:
    """Return what keys an experiment's masks: the API key, or the studio's secret."""
    settings = config()
    return (settings.variables.api_key or "") if settings.variables.url else settings.secret_key


def check_agent(setup: Setup, command: Sequence[str]) -> None:
    variant = setup.variants.get(setup.variant)
    if command and not (variant and (variant.command or variant.url or variant.headers)):
        setup.give_command(command)
    check_state(setup)
    if setup.agent_address:
        setup.check_agent_can_reach_targets()
    elif not setup.command:
        raise CommandFailed(
            "Give the agent's command after `--`, or agent.command or agent.url in the file."
        )
    elif cause := setup.why_not_runnable(setup.command):
        raise CommandFailed(f"The agent cannot be started. {cause}")
    setup.check_programs()


def check_cases(setup: Setup, chosen: Sequence[str]) -> None:
    for case in chosen:
        if case not in setup.cases:
            hint = did_you_mean(case, setup.cases) if setup.cases else "The scenario has no cases."
            raise CommandFailed(f"--case: there is no case '{case}'. {hint}")


def check_caps(setup: Setup, meter: Meter) -> None:
    """Refuse a cap that could not be held, and warn of one that does not cover the agent."""
    if meter.max_cost is not None and not setup.scenario.prices:
        raise CommandFailed(NO_PRICES)
    has_a_cap = (meter.max_calls, meter.max_cost) != (None, None) and not meter.is_default
    if has_a_cap and not any(target.kind in MODEL_KINDS for target in setup.targets):
        warn(["No target is a model, so the cap does not cover the agent's own calls."])


def judge_of(setup: Setup, option: str | None) -> TargetJudge | None:
    try:
        return None if option is None else TargetJudge(setup, option)
    except BadJudgeOption as problem:
        raise CommandFailed(f"--judge: {problem}") from None


def system_name_of(setup: Setup, given: str | None) -> str:
    name = given or setup.file.agent.name or _name_in(setup.command or ["HTTP agent"])
    variant = f"{setup.variant}: " if setup.variant else ""
    return shortened(variant + setup.redactor.text(name), 200)


def _name_in(command: Sequence[str]) -> str:
    """Return the script's name, or else the program's."""
    scripts = [word for word in command[1:] if re.fullmatch(r"[\w./-]+\.[a-z_]+", word)]
    return Path([*scripts, command[0]][0]).name


def warnings_about(setup: Setup, catalog: Catalog, jobs: int) -> list[str]:
    tool_index, warnings = ToolIndex(setup.scenario, catalog), []
    # A stdio server is started afresh for every run.
    lasting = catalog.only(t.name for t in setup.targets if t.url and not t.replay)
    writers = [
        tool.name
        for tool in lasting.tools
        if tool_index.facts(tool.target, tool.name).effect is Effect.WRITE
    ]
    if writers and not setup.file.before_each:
        warnings.append(
            f"{listed(writers[:5])} can write, and there is no before_each to undo that between "
            "runs. Use test data."
        )
    if setup.file.verify and (replayed := [t.name for t in setup.targets if t.is_replayed]):
        warnings.append(f"A replay changes nothing on {listed(replayed)} that verify could see.")
    if setup.file.before_each and not refers_to_state(setup.file.before_each) and jobs > 1:
        warnings.append("Runs overlap, so before_each must not reset what another run is using.")
    if setup.client_config:
        warnings += ConfigRedirect(setup, setup.client_config).warnings
    return [*warnings, *unknown_tool_warnings(setup.scenario, catalog)]


def open_store(meter: Meter | None = None) -> ResultStore:
    """Return the hosted studio that CHAOSSTUDIO_URL names, or else the embedded one."""
    if (given := config().variables).url is None:
        open_embedded()
        from apps.execution.store import EmbeddedStore
        from apps.workspaces.operator import DEFAULT_WORKSPACE, workspace_named

        return EmbeddedStore(workspace_named(DEFAULT_WORKSPACE), meter=meter)
    if not given.api_key or not given.api_key.isascii():
        raise CommandFailed("With CHAOSSTUDIO_URL, set CHAOSSTUDIO_API_KEY to a read-write key.")
    from chaosstudio.integrations.hosted import HostedStore

    return HostedStore(given.url, given.api_key)
