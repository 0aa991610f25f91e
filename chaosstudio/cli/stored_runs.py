"""`chaosstudio show`, `rescore` and `override`: the commands on one stored run."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.errors import NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import as_command_errors, open_store
from chaosstudio.cli.output import terminal
from chaosstudio.cli.output.run import ExportedRun, print_run, print_score, print_verdicts, read_run
from chaosstudio.data.base_models import Invalid, Reason, Spec, parse
from chaosstudio.data.wording import shortened
from chaosstudio.domain.scenario import ToolFacts
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.file.schema import ExperimentFile
from chaosstudio.engine.file.setup import read_text
from chaosstudio.engine.store import NotInStore, ResultStore

RECENT = 200
"""Among so many of the latest runs, the start of an id is enough."""
_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Override(Spec):
    classification: Classification
    reason: Reason


@contextmanager
def stored_run(given: str | None) -> Iterator[tuple[ResultStore, UUID]]:
    with as_command_errors(None):
        store = open_store()
        try:
            yield store, _id_of(given, store)
        except NotInStore as error:
            raise CommandFailed(str(error)) from None


def _id_of(given: str | None, store: ResultStore) -> UUID:
    """Return the id in a link, or that of the recent run which starts so, or else the latest."""
    if given is None:
        if not (latest := store.recent_runs(1)):
            raise CommandFailed("There is no run yet. Make one with `chaosstudio run`.")
        return latest[0]
    if found := _ID.search(text := given.strip().lower()):
        return UUID(found[0])
    fitting = [run for run in store.recent_runs(RECENT) if text and str(run).startswith(text)]
    if len(fitting) != 1:
        how_many = "Several recent runs start" if fitting else "No recent run starts"
        raise CommandFailed(f"{how_many} with '{shortened(given)}'. Give a whole id, or a link.")
    return fitting[0]


def show_run(given: str | None, *, is_full: bool, as_json: bool) -> None:
    with stored_run(given) as (store, run):
        if as_json:
            sys.stdout.buffer.write(store.export_run(run))
            return
        try:
            exported = read_run(store, run)
        except NotInStore as no_run:
            try:
                terminal.print_results([store.read_experiment(run)])
            except NotInStore:
                raise no_run from None
        else:
            print_run(exported, is_full=is_full)


def rescore_run(given: str, file: Path | None) -> int:
    with stored_run(given) as (store, run):
        before = read_run(store, run)
        store.rescore_run(run, _declared_in(file, before) if file else None)
        return _print_change(before, read_run(store, run))


def _declared_in(path: Path, run: ExportedRun) -> dict[str, ToolFacts] | None:
    """Return what the file declares about tools, if it is of the run's scenario and says more."""
    with as_command_errors(path):
        scenario = read_text(path).as_a(ExperimentFile).scenario
    if scenario.name != run.scenario.name:
        terminal.warn([f"{path} is of another scenario, so what it declares is not used."])
        return None
    return None if scenario.tools == run.scenario.tools else scenario.tools


def override_verdict(given: str, seq: int, name: str | None, reason: str | None) -> int:
    """With no class, withdraw the override."""
    try:
        fields = {"classification": name} | ({} if reason is None else {"reason": reason})
        own = None if name is None else parse(_Override, fields)
    except Invalid as invalid:
        names = {"classification": "CLASS", "reason": "--reason"}
        problems = (f"{names[field]}: {text}" for field, text in invalid.fields.items())
        raise CommandFailed(" ".join(problems)) from None
    with stored_run(given) as (store, run):
        before = read_run(store, run)
        store.override_verdict(
            run, seq, own.classification if own else None, own.reason if own else ""
        )
        return _print_change(before, read_run(store, run))


def _print_change(before: ExportedRun, after: ExportedRun) -> int:
    """Print the new verdicts, and return the exit code."""
    print_verdicts(after)
    earlier = "no score" if before.run.score is None else f"the score {before.run.score:g}"
    terminal.say(f"\nBefore, it had {earlier}.", "dim")
    print_score(after)
    return 0 if after.run.status == "scored" else NO_VERDICT
