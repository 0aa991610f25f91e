"""What `run`, `validate` and `demo` share: reading the file, and finding the studio."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaosstudio.cli.errors import BAD_USAGE, NO_VERDICT, CommandFailed
from chaosstudio.cli.studio import open_embedded
from chaosstudio.config import config
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tools import Catalog, Toolbook, unknown_tool_warnings
from chaosstudio.core.wording import listed
from chaosstudio.core.yaml_text import Mistakes
from chaosstudio.net.discovery import DiscoveryFailed, Unsupported
from chaosstudio.runner.setup import Setup
from chaosstudio.runner.stage import Halt
from chaosstudio.runner.studio import Studio, StudioTrouble


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns whatever stops an experiment from starting into a message and an exit code."""
    try:
        yield
    except Mistakes as mistakes:
        lines = (f"{path}{f', line {n}' if n else ''}: {text}" for n, text in mistakes.problems)
        raise CommandFailed("\n".join(lines), BAD_USAGE) from None
    except Unsupported as error:
        raise CommandFailed(str(error), BAD_USAGE) from None
    except Halt as halt:
        raise CommandFailed(f"{halt}\n{(halt.output or '')[-2000:]}".strip(), NO_VERDICT) from None
    except (DiscoveryFailed, StudioTrouble) as error:
        raise CommandFailed(str(error), NO_VERDICT) from None


def read_setup(path: Path) -> Setup:
    return Setup(path, dict(os.environ), config().limits)


def warnings_about(setup: Setup, catalog: Catalog, jobs: int) -> list[str]:
    toolbook, warnings = Toolbook(setup.scenario, catalog), []
    # A stdio server is started afresh for every run.
    lasting = catalog.only(t.name for t in setup.targets if t.url and not t.replay)
    writers = [
        tool.name
        for tool in lasting.tools
        if toolbook.facts(tool.target, tool.name).effect is Effect.WRITE
    ]
    if writers and not setup.file.before_each:
        warnings.append(
            f"{listed(writers[:5])} can write, and there is no before_each to undo that between "
            "runs. Use test data."
        )
    if setup.file.verify and (replayed := [t.name for t in setup.targets if t.replay]):
        warnings.append(f"A replay changes nothing on {listed(replayed)} that verify could see.")
    if setup.file.before_each and jobs > 1:
        warnings.append("Runs overlap, so before_each must not reset what another run is using.")
    return [*warnings, *unknown_tool_warnings(setup.scenario, catalog)]


def open_studio() -> Studio:
    given = config().variables
    if given.url is None:
        open_embedded()
        from apps.experiments.embedded import EmbeddedStudio
        from apps.workspaces.operator import DEFAULT_WORKSPACE, workspace_named

        return EmbeddedStudio(workspace_named(DEFAULT_WORKSPACE))
    if not given.api_key or not given.api_key.isascii():
        raise CommandFailed("With CHAOSSTUDIO_URL, set CHAOSSTUDIO_API_KEY to a read-write key.")
    from chaosstudio.runner.hosted import HostedStudio

    return HostedStudio(given.url, given.api_key)
