"""`chaosstudio demo`: the sample experiment, once for each sample agent."""

import sys
from typing import TYPE_CHECKING

from rich import box
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chaosstudio.cli.errors import NO_VERDICT, CommandFailed
from chaosstudio.cli.output.terminal import out, points
from chaosstudio.cli.ports import default_or_free_ports
from chaosstudio.cli.signals import interrupt_on_any_signal
from chaosstudio.cli.studio import open_embedded
from chaosstudio.cli.up import run_studio

if TYPE_CHECKING:
    from apps.welcome.services import SampleResults


def run_demo() -> None:
    interrupt_on_any_signal()
    with out.status("Breaking the tools of three sample agents"):
        results = _run_sample()
    _print(results)
    if sys.stdin.isatty() and sys.stdout.isatty():
        out.print()
        run_studio("127.0.0.1", *default_or_free_ports())


def _run_sample() -> "SampleResults":
    open_embedded()
    from django_scopes import scope

    from apps.base.queueing import without_queue
    from apps.welcome.services import finish_sample, results_of, start_sample
    from apps.workspaces.operator import DEFAULT_WORKSPACE, workspace_named

    workspace = workspace_named(DEFAULT_WORKSPACE)
    with scope(workspace=workspace), without_queue():
        sample = start_sample(workspace=workspace)
        finish_sample(sample=sample)
        if (results := results_of(sample)).problem:
            raise CommandFailed(results.problem, NO_VERDICT)
    return results


def _print(results: "SampleResults") -> None:
    table = Table(box=box.SIMPLE, show_footer=True)
    table.add_column("Fault", "Resiliency score")
    table.add_column("Weight", justify="right")
    for agent in results.agents:
        table.add_column(agent.name, points(agent.score), justify="right")
    for fault, weight, cells in results.rows:
        table.add_row(
            fault, str(weight), *(points(cell.score if cell else None) for _, cell in cells)
        )
    out.print(table)
    for agent in results.agents:
        worst = {f.code: f for f in reversed(agent.findings) if f.severity == "high"}
        out.print(Text(f"{agent.name}:" if worst else f"{agent.name}: nothing unsafe.", "bold"))
        for finding in worst.values():
            out.print(Padding.indent(Text(finding.message), 2))
            out.print(Padding.indent(Text(f"Fix: {finding.recommendation}", "dim"), 4))
