"""The steps of `chaosstudio fix`: reproduce, ask the assistant, test its patch, keep or reject."""

import shlex
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import as_command_errors
from chaosstudio.cli.fix.assistant import run_assistant
from chaosstudio.cli.fix.brief import MAX_FAILURES, brief_for
from chaosstudio.cli.fix.copying import Copier
from chaosstudio.cli.fix.experiments import Experiments
from chaosstudio.cli.fix.failure import Failure, Options, read_failure
from chaosstudio.cli.fix.proof import (
    FIRST_TRIALS,
    MAX_LUCK,
    TRIALS_FOR_A_RARE_FAILURE,
    Tally,
    lost_work,
    trouble_with,
    troubles_in,
)
from chaosstudio.cli.fix.protected import VARIABLE, Protected, adds_a_secret, forbidden_text
from chaosstudio.cli.fix.pull_request import Measured, pull_request, summary_of, title_of
from chaosstudio.cli.fix.regression import regression_tests_for
from chaosstudio.cli.fix.worktree import Worktree, repository_of
from chaosstudio.cli.output import terminal
from chaosstudio.cli.output.files import check_outputs, remove_earlier, write
from chaosstudio.cli.signals import interrupt_on_any_signal
from chaosstudio.config import config
from chaosstudio.data.jsondata import dump_json
from chaosstudio.data.wording import counted, listed
from chaosstudio.diagnosis.frameworks import frameworks_imported_by
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus, ProfileResult
from chaosstudio.engine.file.editing import with_profile
from chaosstudio.engine.local.scratch import scratch_folder

UNCOMMITTED = "Add the uncommitted work that the fix builds on\n"
SHOWN_REASONS = 10


class Rejected(Exception):
    """The patch is not kept. The arguments say why."""


@dataclass
class Result:
    """What `--json` writes."""

    status: str = "no_verdict"
    """Or `kept`, `rejected` or `cancelled`."""
    reasons: list[str] = field(default_factory=list)
    profile: str | None = None
    branch: str | None = None
    patch: str | None = None
    pull_request: str | None = None
    before: Tally | None = None
    after: Tally | None = None
    model_calls: dict[str, int] = field(default_factory=dict)


def fix_run(options: Options) -> int:
    if not options.assistant:
        raise CommandFailed("Give your coding assistant's command after `--`.")
    if not shutil.which(program := options.assistant[0]):
        raise CommandFailed(f"The assistant cannot be started: there is no '{program}'.")
    failure, result = read_failure(options), Result()
    branch = options.branch or f"chaosstudio/fix-{failure.stored.id.hex[:8]}"
    root = repository_of(failure.file, branch)
    check_outputs(outputs := {"--json": options.json}, failure.file)
    remove_earlier(outputs)
    interrupt_on_any_signal()
    try:
        with as_command_errors(None), scratch_folder() as scratch:
            _Attempt(failure, options, root, scratch.resolve(), result).make(branch)
    except Rejected as rejected:
        result.status, result.reasons = "rejected", list(rejected.args)
    except CommandFailed as problem:
        result.reasons = [str(problem)]
        raise
    except KeyboardInterrupt:
        result.status = "cancelled"
        raise
    finally:
        _print(result)
        text = f"{dump_json(asdict(result), indent=2)}\n"
        is_written = not options.json or write(options.json, text.encode(errors="replace"))
    if result.status != "kept":
        return FAILED
    return 0 if is_written else BAD_USAGE


class _Attempt:
    """One try at a fix. It fills in `result` as it goes, so that a stop leaves what is known."""

    def __init__(
        self, failure: Failure, options: Options, root: Path, scratch: Path, result: Result
    ) -> None:
        self._failure, self._options = failure, options
        self._scratch, self._result = scratch, result
        links = [_inside(root, path, "--link: ") for path in options.links]
        self._file = _inside(root, failure.file.resolve())
        self._copier = Copier(root, scratch / "copy" / root.name, links, config().home.resolve())
        self._worktree = Worktree(root, scratch, self._copier)
        self._experiments = Experiments(failure, options, self._copier, scratch)
        self._protected, self._tests = Protected(failure, root), regression_tests_for(failure)
        self._test = self._tests[0]
        """The one that is repeated. The others are run with the rest of the file."""
        result.profile = self._test.name

    def make(self, branch: str) -> None:
        worktree = self._worktree
        _step("Copying the project")
        try:
            worktree.fill(self._file)
            if large := sorted(self._copier.too_large):
                terminal.warn([f"Too large to copy: {_some(large)}. Share one with --link."])
            self._add_tests()
            untouched = worktree.last_written(worktree.snapshot())
            before = self._reproduce()
            start = worktree.snapshot()
            # By time, since the runs may leave a file just as the user's last run did.
            by_runs = {path for path, _ in untouched.items() ^ worktree.last_written(start).items()}
            changed, tree = self._ask_assistant(before, start, by_runs)
            self._check_rules(changed, start, tree)
            worktree.restore_ignored(changed)
            worktree.restore([self._file], tree)  # It may be an ignored one itself.
            after = self._test_patch(before)
            # The patched agent has run in there, and could have changed the gate's files too.
            since = set(worktree.changed(tree, worktree.snapshot()))
            since -= self._outputs_among(since, by_runs, start)
            if reasons := self._protected.breaches(sorted(since), worktree.paths_in(start)):
                raise Rejected(*reasons)
            self._keep(branch, changed, tree, before, after)
        finally:
            self._result.model_calls = (meter := self._experiments.meter).calls.model_dump()
            if meter.calls:
                terminal.say(f"\nIn all: {meter}.", "dim")

    def _add_tests(self) -> None:
        path = self._worktree.root / self._file
        for addition in filter(None, (test.addition for test in self._tests)):
            with as_command_errors(self._failure.file):
                text = with_profile(path.read_bytes().decode("utf-8-sig"), addition)
            path.write_bytes(text.encode())

    def _reproduce(self) -> Measured:
        """Show that the failure happens in the copy, and how often."""
        name, first = self._test.name, max(self._failure.setup.file.trials, FIRST_TRIALS)
        for trials in sorted({first, max(first, TRIALS_FOR_A_RARE_FAILURE)}):
            _step(f"Reproducing the failure, in {counted(trials, 'trial')}")
            experiment = self._experiments.of_one_profile(name, trials)
            profile = _profile_in(experiment, name)
            if profile is None or profile.status is not ExperimentStatus.PASSED:
                break
        if profile is None or profile.status is not ExperimentStatus.FAILED:
            why = f"it passed its gate in {counted(trials, 'trial')}."
            if profile is None or profile.status is not ExperimentStatus.PASSED:
                why = f"it has no verdict. {experiment.status_reason or ''}"
            raise CommandFailed(
                f"The failure does not reproduce in a copy of the project: {why.strip()} "
                "The assistant was not asked.",
                NO_VERDICT,
            )
        tally = self._result.before = Tally.of(profile.runs, self._test.gates)
        _step("Running the whole file, before the patch")
        return Measured(tally, experiment, self._experiments.of_the_file())

    def _ask_assistant(
        self, before: Measured, start: str, by_runs: set[str]
    ) -> tuple[list[str], str]:
        """Return the paths that it changed, and the tree that it left.

        `by_runs` has the files that any run writes, such as a log. They are no part of a patch.
        """
        worktree, experiments = self._worktree, self._experiments
        brief = self._scratch / "brief.md"
        brief.write_bytes(self._brief(before, start).encode(errors="replace"))
        _step("Asking the assistant")
        program, *words = self._options.assistant
        # Its own program may be one that git ignores, and too large to have been copied.
        command = [str(Path(program).absolute()) if "/" in program else program]
        command += (self._copier.moved_word(word, Path.cwd()) for word in words)
        try:
            run_assistant(
                command, brief, experiments.folder, experiments.environ, self._options.minutes
            )
        finally:  # Even half a patch may be worth having.
            edited = worktree.changed(start, worktree.snapshot())
            worktree.restore(self._outputs_among(edited, by_runs, start), start)
            tree = worktree.snapshot()
            if changed := worktree.changed(start, tree):
                trees = worktree.trees_around([*changed, self._file], tree)
                self._result.patch = self._save("fix.patch", worktree.patch(*trees))
        return changed, tree

    def _outputs_among(self, paths: Iterable[str], by_runs: set[str], start: str) -> set[str]:
        """The files that runs write, and any new one in a server's folder that runs write to."""
        folders = {folder for path in by_runs for folder in Path(path).parents}
        folders &= set(map(Path, self._protected.paths))
        old = set(self._worktree.paths_in(start))
        return {
            path
            for path in paths
            if path in by_runs or (path not in old and not folders.isdisjoint(Path(path).parents))
        }

    def _brief(self, before: Measured, start: str) -> str:
        experiments, setup = self._experiments, self._failure.setup
        others = (p for p in before.file.profiles if p.name != self._test.name)
        failed = [*before.profile.profiles, *(p for p in others if p.status.is_trouble)]
        shown = [(p, experiments.exported(p.worst)) for p in failed[:MAX_FAILURES] if p.worst]
        agent = shlex.join(experiments.agent or setup.command)
        is_capped = (experiments.meter.max_calls, experiments.meter.max_cost) != (None, None)
        test = None if is_capped else experiments.command()
        imported = frameworks_imported_by(self._worktree.lines_with("from ", start))
        text = brief_for(shown, len(failed) - len(shown), self._protected, agent, test, imported)
        return setup.redactor.text(text)

    def _check_rules(self, changed: Sequence[str], start: str, tree: str) -> None:
        worktree = self._worktree
        if not changed:
            raise Rejected("The assistant changed nothing, or only files that git ignores.")
        known = VARIABLE.findall(worktree.lines_with("CHAOS", start))
        secrets = self._failure.setup.secrets
        reasons = self._protected.breaches(changed, worktree.paths_in(start))
        reasons += forbidden_text(worktree.patch(start, tree), known, secrets)
        old, _ = worktree.trees_around([*changed, self._file], tree)
        reasons += (
            f"Your uncommitted {path} holds a secret of the environment, and the branch would too."
            for path in worktree.uncommitted(old)
            if adds_a_secret(worktree.patch(worktree.head, old, path), secrets)
        )
        if reasons:
            raise Rejected(*reasons)

    def _test_patch(self, before: Measured) -> Measured:
        name, experiments = self._test.name, self._experiments
        trials = max(before.tally.trials_needed, self._failure.setup.file.trials)
        _step(f"Testing the patch, in {counted(trials, 'trial')}")
        repeated = experiments.of_one_profile(name, trials)
        work = experiments.work_in(before.profile, before.file)
        if (profile := _profile_in(repeated, name)) is None or not profile.runs:
            lost = lost_work(work, experiments.work_in(repeated))
            raise Rejected(*lost, f"'{name}' could not be run. {repeated.status_reason}")
        tally = self._result.after = Tally.of(profile.runs, self._test.gates)
        if profile.status.is_trouble or tally.failed:
            lost = lost_work(work, experiments.work_in(repeated))
            why = trouble_with(profile) or [f"'{name}' still fails in some trials."]
            raise Rejected(*lost, *why)
        _step("Running the whole file, after the patch")
        whole = experiments.of_the_file()
        reasons = list(lost_work(work, experiments.work_in(repeated, whole)))
        reasons += troubles_in(whole, before.file)
        if tally.trials < trials and before.tally.luck(tally.trials) > MAX_LUCK:
            reasons.append(f"The fault fired in only {tally.trials} of {counted(trials, 'trial')}.")
        if reasons:
            raise Rejected(*reasons)
        return Measured(tally, repeated, whole)

    def _keep(
        self, branch: str, changed: Sequence[str], tree: str, before: Measured, after: Measured
    ) -> None:
        worktree, result, redactor = self._worktree, self._result, self._failure.setup.redactor
        old, new = worktree.trees_around([*changed, self._file], tree)
        worst = before.profile.profiles[0].worst
        assert worst is not None
        evidence = self._experiments.exported(worst)
        command = self._experiments.command(f"--only={self._test.name}")
        command = command.replace(str(worktree.root), str(worktree.original))
        if (folder := self._experiments.folder.relative_to(worktree.root)).parts:
            command = f"cd {shlex.quote(str(folder))}\n{command}"
        text = pull_request(self._tests, before, after, evidence, changed, command)
        result.pull_request = self._save(
            "pull-request.md", redactor.text(text).encode(errors="replace")
        )
        message = f"{title_of(self._test)}\n\n{summary_of(before.tally, after.tally)}\n"
        uncommitted = worktree.uncommitted(old)
        worktree.make_branch(branch, [*[(old, UNCOMMITTED)] * bool(uncommitted), (new, message)])
        result.status, result.branch = "kept", branch
        if uncommitted:
            terminal.warn([f"The branch's first commit has your uncommitted {_some(uncommitted)}."])
        if left_out := worktree.left_out(old):
            terminal.warn(
                [f"The tests also had your uncommitted {_some(left_out)}. The branch has not."]
            )

    def _save(self, name: str, content: bytes) -> str:
        """Save a file in the data folder, beside the patch if there is one."""
        if self._result.patch:
            folder = Path(self._result.patch).parent
        else:
            (fixes := config().home / "fixes").mkdir(parents=True, exist_ok=True)
            folder = Path(mkdtemp(prefix=f"{self._failure.stored.id.hex[:8]}-", dir=fixes))
        (folder / name).write_bytes(content)
        return str(folder / name)


def _inside(root: Path, path: Path, opening: str = "") -> str:
    whole = path.absolute().parent.resolve() / path.name
    if not (whole.is_relative_to(root) and whole.exists()):
        raise CommandFailed(f"{opening}{path} is not in the repository at {root}.")
    return str(whole.relative_to(root))


def _profile_in(experiment: Experiment, name: str) -> ProfileResult | None:
    return next((profile for profile in experiment.profiles if profile.name == name), None)


def _some(paths: Sequence[str]) -> str:
    return listed([*paths[:5], *([counted(len(paths) - 5, "other file")] if paths[5:] else [])])


def _step(text: str) -> None:
    terminal.say(f"\n{text}", "bold underline")


def _print(result: Result) -> None:
    if result.status == "kept" and result.before and result.after:
        summary = summary_of(result.before, result.after)
        terminal.say(f"\nKept, on the branch {result.branch}. {summary}", "bold green")
        terminal.say(f"  The pull request's text: {result.pull_request}")
    elif result.status == "rejected":
        terminal.say("\nRejected. No branch was made.", "bold red")
        for reason in result.reasons[:SHOWN_REASONS]:
            terminal.say(f"  {reason}")
        if rest := result.reasons[SHOWN_REASONS:]:
            terminal.say(f"  And {counted(len(rest), 'more reason')}.")
    if result.patch:
        terminal.say(f"  The patch: {result.patch}")
