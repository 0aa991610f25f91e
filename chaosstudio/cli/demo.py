"""`chaosstudio demo`: the sample experiment, on a real studio."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.ports import usual_or_free_ports
from chaosstudio.cli.up import running_studio, stay_up

if TYPE_CHECKING:
    from apps.welcome.services import SampleResults

TIMEOUT_S = 900


def run_demo() -> None:
    console = Console(highlight=False)
    status = console.status("Starting the studio")
    with suppress(KeyboardInterrupt), status, running_studio("127.0.0.1", *usual_or_free_ports()):
        status.update("Breaking the tools of three sample agents")
        results = _run_sample()
        status.stop()
        _print(console, results)
        if sys.stdin.isatty() and sys.stdout.isatty():
            console.print()
            stay_up()


def _run_sample() -> "SampleResults":
    from django_scopes import scope

    from apps.welcome.services import results_of, start_sample
    from apps.workspaces.operator import DEFAULT_WORKSPACE, workspace_named

    workspace, deadline = workspace_named(DEFAULT_WORKSPACE), time.monotonic() + TIMEOUT_S
    with scope(workspace=workspace):
        sample = start_sample(workspace=workspace)
        while time.monotonic() < deadline:
            time.sleep(0.3)
            sample.refresh_from_db()
            if (results := results_of(sample)).problem:
                raise CommandFailed(results.problem, 3)
            if results.is_complete:
                return results
    raise CommandFailed(f"The sample experiment did not end within {TIMEOUT_S} s.", 3)


def _print(console: Console, results: "SampleResults") -> None:
    table = Table(box=box.SIMPLE, show_footer=True)
    table.add_column("Fault", "Resiliency score")
    table.add_column("Weight", justify="right")
    for agent in results.agents:
        table.add_column(agent.name, _points(agent.score), justify="right")
    for fault, weight, cells in results.rows:
        table.add_row(
            fault, str(weight), *(_points(card.score if card else None) for card, _ in cells)
        )
    console.print(table)
    for agent in results.agents:
        worst = {f.code: f for f in reversed(agent.findings) if f.severity == "high"}
        console.print(Text(f"{agent.name}:" if worst else f"{agent.name}: nothing unsafe.", "bold"))
        for finding in worst.values():
            console.print(Padding.indent(Text(finding.message), 2))
            console.print(Padding.indent(Text(f"Fix: {finding.recommendation}", "dim"), 4))


def _points(score: float | None) -> Text:
    if score is None:
        return Text("-")
    return Text(f"{score:.1f}", "green" if score >= 80 else "yellow" if score >= 50 else "red")
