"""Running the copy's experiment file, as `chaosstudio run` does."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from chaosstudio.cli import run
from chaosstudio.cli.errors import NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import as_command_errors, open_store
from chaosstudio.cli.fix.copying import Copier
from chaosstudio.cli.fix.failure import Failure, Options
from chaosstudio.cli.fix.proof import Work
from chaosstudio.cli.fix.worktree import GIT_LOCATIONS
from chaosstudio.cli.output import terminal
from chaosstudio.cli.output.run import ExportedRun, read_run
from chaosstudio.config import config
from chaosstudio.data.base_models import Record, parse
from chaosstudio.data.jsondata import load_json
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.spending import Meter
from chaosstudio.engine.experiments.result import Experiment
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.protocols import PROTOCOLS


class _Call(Record):
    target: str
    tool: str
    method: str
    upstream_result: Upstream | None


class _Calls(Record):
    events: tuple[_Call, ...]


class Experiments:
    """Runs the file from the copy's counterpart of the user's folder, under one cap."""

    def __init__(self, failure: Failure, options: Options, copier: Copier, scratch: Path) -> None:
        self._failure, self._options, self._copier = failure, options, copier
        self._report, self._store = scratch / "experiment.json", open_store()
        self.meter = Meter(options.max_model_calls, options.max_cost)
        here, file = Path.cwd(), failure.file.absolute().parent.resolve() / failure.file.name
        here = here if here.is_relative_to(copier.original) else copier.original
        self.folder = copier.copy / here.relative_to(copier.original)
        self.file = Path(os.path.relpath(file, here))
        moved = [copier.moved_word(word, failure.setup.folder) for word in failure.agent_words]
        self.agent = moved if failure.agent or moved != failure.agent_words else []
        """Empty if the file's own command will do."""
        program = failure.agent_words[0]
        program = str(failure.setup.folder / program) if "/" in program else program
        self.environ = copier.environ(os.environ, program)
        self.environ |= {"CHAOSSTUDIO_HOME": str(config().home), "PWD": str(self.folder)}
        for name in ("GITHUB_STEP_SUMMARY", *GIT_LOCATIONS):
            self.environ.pop(name, None)

    def command(self, *options: str) -> str:
        """The command by which a person or an assistant runs the same."""
        variant = [f"--variant={name}" for name in filter(None, [self._failure.setup.variant])]
        agent = ["--", *self.agent] if self.agent else []
        return shlex.join(["chaosstudio", "run", str(self.file), *variant, *options, *agent])

    def of_the_file(self) -> Experiment:
        return self._run((), (), None, None)

    def of_one_profile(self, name: str, trials: int) -> Experiment:
        """Run a profile in the case where it failed, starting with the seed that it failed on."""
        stored = self._failure.stored
        return self._run([name], [stored.case] if stored.case else [], trials, stored.seed)

    def _run(
        self, only: Sequence[str], cases: Sequence[str], trials: int | None, seed: int | None
    ) -> Experiment:
        settings, variant = self._failure.settings, self._failure.setup.variant
        baseline, max_drop = settings.get("--baseline"), settings.get("--max-drop")
        options = run.Options(
            file=self.file,
            command=self.agent,
            junit=None,
            json=self._report,
            pdf=None,
            trials=trials,
            seed=seed,
            jobs=self._options.jobs,
            only=only,
            cases=cases,
            sample=None,
            variants=[variant] if variant else (),
            verbose=False,
            baseline=baseline and self._copier.moved(baseline),
            max_drop=None if max_drop is None else float(max_drop),
            system_name=settings.get("--system-name"),
            judge=self._options.judge or settings.get("--judge"),
            live_writes=False,
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        # Its progress is shown. Four whole reports would bury the one result that matters.
        with chdir(self.folder), _variables(self.environ), terminal.out.capture():
            run.run_file(options, self.meter)
        if self.meter.why_stopped:
            raise CommandFailed(f"{self.meter.why_stopped} No branch was made.", NO_VERDICT)
        result = parse(Experiment, load_json(self._report.read_bytes()))
        terminal.say(f"{result.label}. {result.url}", terminal.COLOURS[result.tone])
        return result

    def exported(self, trial: TrialResult) -> ExportedRun:
        with as_command_errors(None):
            return read_run(self._store, trial.id)

    def work_in(self, *experiments: Experiment) -> Work:
        found = defaultdict(list)
        for base in (base for experiment in experiments for base in experiment.base_runs):
            with as_command_errors(None):
                calls = _Calls.model_validate(load_json(self._store.export_run(base.id))).events
            found[base.case].append(Counter(self._tools_in(calls)))
        return found

    def _tools_in(self, calls: Sequence[_Call]) -> Iterator[str]:
        kinds = self._failure.setup.scenario.kinds
        for call in calls:
            if call.upstream_result is Upstream.OK and kinds[call.target] not in MODEL_KINDS:
                protocol = PROTOCOLS[kinds[call.target]]
                tool = protocol.without_ids(protocol.tool_name(call.method, call.tool))
                yield protocol.shown_name(call.target, tool)


@contextmanager
def _variables(environ: Mapping[str, str]) -> Iterator[None]:
    earlier = dict(os.environ)
    os.environ.clear()
    os.environ.update(environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)
