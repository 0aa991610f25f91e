"""The failure to fix: a stored run or search, with the experiment file and the agent behind it."""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.experiments import as_command_errors, check_cases, read_setup
from chaosstudio.cli.masking import TOO_LONG
from chaosstudio.cli.output.run import ExportedRun
from chaosstudio.cli.stored_runs import stored_run
from chaosstudio.config import config
from chaosstudio.data.base_models import parse
from chaosstudio.data.wording import counted
from chaosstudio.engine.experiments.plan import LARGEST_SEED, Gate, Invocation, PresetName
from chaosstudio.engine.file.schema import FileProfile
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.search.checkpoint import Checkpoint
from chaosstudio.engine.search.report import regression_test
from chaosstudio.engine.store import NotInStore, ResultStore
from chaosstudio.faults.profile import ProfileSpec

DEFAULT_FILE = Path("chaos.yaml")


@dataclass(frozen=True)
class Options:
    run: str
    assistant: Sequence[str]
    failure: int | None
    file: Path | None
    agent: str | None
    branch: str | None
    links: Sequence[Path]
    minutes: float
    jobs: int | None
    judge: str | None
    json: Path | None
    max_model_calls: int | None
    max_cost: float | None


@dataclass(frozen=True)
class Stored:
    """What the studio knows of the failure."""

    id: UUID
    scenario: str
    profiles: Sequence[FileProfile]
    """The worst first, each with the gate that it gets if it has to be added to the file."""
    case: str
    seed: int
    invocation: Invocation
    variant: str = ""
    preset: PresetName | None = None


@dataclass(frozen=True)
class Failure:
    stored: Stored
    file: Path
    setup: Setup
    """The user's own file, in the user's own folder."""
    agent: Sequence[str]
    """Empty if it is the file's."""
    settings: dict[str, str]
    """The options that it was found with, such as `--baseline`."""

    @property
    def agent_words(self) -> list[str]:
        return list(self.agent) or self.setup.expanded(self.setup.command)


def read_failure(options: Options) -> Failure:
    with stored_run(options.run) as (store, given):
        stored = _read(store, given, options.failure)
    invocation = stored.invocation
    if invocation.test:
        raise CommandFailed("That run is of a pytest test, and `fix` needs an experiment file.")
    settings = dict(word.partition("=")[::2] for word in invocation.options if word[:2] == "--")
    file = options.file or _file_of(invocation)
    with as_command_errors(file):
        setup = read_setup(file, stored.variant or settings.get("--variant"))
    if setup.file.scenario.name != stored.scenario:
        raise CommandFailed(
            f"{file} is of the scenario '{setup.file.scenario.name}', and the failure is of "
            f"'{stored.scenario}'. Give its file as --file."
        )
    check_cases(setup, [stored.case] if stored.case else [])
    return Failure(stored, file, setup, _agent_of(options, invocation, setup), settings)


def _read(store: ResultStore, given: UUID, number: int | None) -> Stored:
    """Read a search, a run, or the worst run of an experiment's first failed profile."""
    with suppress(NotInStore):
        return _of_a_search(store.read_search(given), number)
    if number:
        raise CommandFailed("--failure chooses among the failures of a search, and that is none.")
    with suppress(NotInStore):
        failed = (one.worst for one in store.read_experiment(given).profiles if one.failures)
        if (worst := next(filter(None, failed), None)) is None:
            raise CommandFailed("No profile of that experiment failed.")
        given = worst.id
    return _of_a_run(store, given)


def _of_a_search(checkpoint: Checkpoint, number: int | None) -> Stored:
    search, plan = checkpoint.exploration, checkpoint.plan
    if not (chosen := search.failures[number - 1 : number] if number else search.failures):
        raise CommandFailed(f"That search found {counted(len(search.failures), 'failure')}.")
    profiles = [parse(FileProfile, regression_test(failure)) for failure in chosen]
    invocation = plan.invocation or Invocation()
    return Stored(search.id, plan.scenario.name, profiles, plan.case_id, plan.run_seed, invocation)


def _of_a_run(store: ResultStore, given: UUID) -> Stored:
    data, origin = json.loads(store.export_run(given)), store.read_origin(given)
    exported, shown = ExportedRun.model_validate(data), data["profile"]
    if shown is None:
        raise CommandFailed("That is a base run, which has no fault. Give a run that failed.")
    # The export also has what is only there to be read.
    fields = {name: shown[name] for name in ProfileSpec.model_fields if name in shown}
    fields["injections"] = [
        {name: value for name, value in injection.items() if name != "sentence"}
        for injection in shown["injections"]
    ]
    run = exported.run
    if unsafe := tuple(one for one in run.classes if one.is_unsafe):
        fields["gate"] = Gate(forbid=unsafe)
    return Stored(
        id=run.id,
        scenario=exported.scenario.name,
        profiles=[parse(FileProfile, fields)],
        case=run.case,
        seed=run.seed % LARGEST_SEED,
        invocation=origin.invocation or Invocation(),
        variant=origin.variant,
        preset=origin.preset,
    )


def _file_of(invocation: Invocation) -> Path:
    """Return the file that the command was given, or else chaos.yaml."""
    named = [Path(word) for word in invocation.options[:1] if not word.startswith("--")]
    if found := next((path for path in (*named, DEFAULT_FILE) if path.is_file()), None):
        return found
    raise CommandFailed(
        "There is no experiment file here to test a patch with. Give it as --file, or write one "
        "with `chaosstudio init`."
    )


def _agent_of(options: Options, invocation: Invocation, setup: Setup) -> Sequence[str]:
    if options.agent is not None:
        try:
            words = shlex.split(options.agent)
        except ValueError as error:
            raise CommandFailed(f"--agent: {error}.") from None
    elif words := list(invocation.agent):
        if invocation.agent == TOO_LONG or any("[redacted" in word for word in words):
            raise CommandFailed("The agent's command was not stored whole. Give it as --agent.")
        if config().variables.url:  # Anyone with a key could have stored it.
            raise CommandFailed(
                "A command that a hosted studio has stored is not run unseen. If this is your "
                f"agent, add: --agent {shlex.quote(shlex.join(words))}"
            )
    if not words and not setup.command:
        raise CommandFailed(
            "The patched agent is started from a copy of its code. Give its command as --agent."
        )
    return words
