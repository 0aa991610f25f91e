"""`chaosstudio judge calibrate`."""

from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from chaosstudio.cli.errors import NO_VERDICT, CommandFailed
from chaosstudio.cli.output.files import check_outputs
from chaosstudio.cli.studio import open_embedded
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.wording import counted, did_you_mean, printable
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.store import StoreError
from chaosstudio.integrations.hosted import HostedStore
from chaosstudio.judge.agreement import Agreement, Calibration, Sample


def calibrate(workspace: str, parts: list[str] | None, limit: int, json_file: Path | None) -> None:
    try:
        sample = parse(Sample, {"limit": limit, "parts": parts or Sample().parts})
    except Invalid as problem:
        raise CommandFailed(str(problem)) from None
    check_outputs({"--json": json_file})
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Judging cases")
        try:
            for state in _states(workspace, sample):
                bar.update(task, completed=state.judged, total=state.total or None)
        except StoreError as trouble:
            raise CommandFailed(str(trouble), NO_VERDICT) from None
    if state.problem:
        raise CommandFailed(state.problem, NO_VERDICT)
    _show(state, Console(markup=False, highlight=False))
    try:
        if json_file:
            json_file.write_text(state.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise CommandFailed(f"Cannot write {json_file}: {error.strerror}.") from None


def _states(name: str, sample: Sample) -> Iterator[Calibration]:
    if url := config().variables.url:
        yield from HostedStore(url, config().variables.api_key or "").calibrate(sample)
        return
    open_embedded()
    from django_scopes import scope

    from apps.judging import calibrations
    from apps.workspaces.models import Workspace
    from apps.workspaces.operator import DEFAULT_WORKSPACE, workspace_named

    known = {DEFAULT_WORKSPACE, *Workspace.objects.values_list("handle", flat=True)} - {"", None}
    if name not in known:
        raise CommandFailed(
            f"There is no workspace '{name}'. {did_you_mean(name, map(str, known))}"
        )
    with scope(workspace=(workspace := workspace_named(name))):
        yield from calibrations.calibrate(workspace, sample)


def _show(result: Calibration, console: Console) -> None:
    cost = f", rubric {result.rubric}, {counted(result.tokens, 'token')}" if result.rubric else ""
    console.print(
        printable(f"Judge: {result.judge}{cost}") if result.judge else "No case was found."
    )
    for part, agreement in result.parts.items():
        console.print(f"\n{part.label}: {agreement.cases:,}", style="bold")
        for name, value in agreement.figures:
            console.print(f"  {name:17}{value}")
        console.print(_matrix(agreement))
    console.print("A false pass is 100 points for what deserved 20 or 0.")
    console.print("The bundled cases are model-labelled, and the held-out ones are never tuned on.")


def _matrix(agreement: Agreement) -> Table:
    table = Table("Right class, and the judge's:", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for column in (*range(1, len(Classification) + 1), "none"):
        table.add_column(str(column), justify="right")
    for number, label, counts in agreement.matrix:
        table.add_row(f"{number} {label}", *(str(count or ".") for count in counts))
    return table
