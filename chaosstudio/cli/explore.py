"""`chaosstudio explore`: search for the faults that break an agent."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import (
    check_agent,
    explained,
    judge_of,
    open_keeper,
    read_setup,
    system_name_of,
    warnings_about,
)
from chaosstudio.cli.output import gaps, terminal
from chaosstudio.cli.output.files import check_outputs, remove_earlier, write
from chaosstudio.cli.signals import leaving_nothing_behind
from chaosstudio.config import config
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.discovery import LOCAL_POLICY
from chaosstudio.engine.local.environment import LocalEnvironment
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.lab import LocalLab
from chaosstudio.engine.search.loop import Expedition, Keeper
from chaosstudio.engine.search.plan import (
    LEAST_WAVE,
    USUAL_BUDGET,
    ExplorationPlan,
    longest_delay_ms,
    refusal_of_live_writes,
)
from chaosstudio.engine.search.report import Exploration, SearchState
from chaosstudio.engine.store import NotInStore, StoreError
from chaosstudio.judge.chained import OpenModel
from chaosstudio.net.llm.judge import LlmJudge
from chaosstudio.net.secrets import digest


@dataclass(frozen=True)
class Options:
    file: Path
    command: Sequence[str]
    budget: int | None
    minutes: float | None
    live_writes: bool
    json: Path | None
    pdf: Path | None
    seed: int | None
    jobs: int | None
    max_delay_ms: int | None
    uses_prior: bool
    resume: UUID | None
    system_name: str | None
    judge: str | None


def explore_file(options: Options) -> int:
    outputs = {"--json": options.json, "--pdf": options.pdf}
    check_outputs(outputs, options.file)
    remove_earlier(outputs)
    with leaving_nothing_behind(), explained(options.file):
        return _explore(options)


def _explore(options: Options) -> int:
    setup = read_setup(options.file)
    check_agent(setup, options.command)
    judge = judge_of(setup, options.judge)
    if (options.max_delay_ms or 0) > setup.limits.max_delay_ms:
        raise CommandFailed(f"--max-delay-ms is over {setup.limits.cite('max_delay_ms')}.")
    stage, jobs = LocalEnvironment(setup), options.jobs or setup.file.jobs
    setup.check_profiles(catalog := stage.discover())
    refusal = refusal_of_live_writes(setup.scenario, catalog, "pass --live-writes")
    if refusal and not options.live_writes:
        raise CommandFailed(refusal)
    terminal.warn(warnings_about(setup, catalog, jobs))
    keeper, plan = open_keeper(), _plan(setup, catalog, options, jobs)
    book = _resumed(keeper, options.resume, plan, options) if options.resume else keeper.start(plan)
    lab, save = LocalLab(stage, book.plan, jobs), partial(_save, keeper, book.exploration.id)
    expedition = Expedition(book, lab, save, _model(), judge)
    try:
        with lab.running():
            expedition.run(options.minutes * 60 if options.minutes else math.inf)
    finally:  # What was proven before Ctrl-C still stands.
        is_written = _tell(expedition, keeper, setup, options)
    if expedition.latest.failures:
        return FAILED
    return NO_VERDICT if not expedition.latest.is_a_pass else 0 if is_written else BAD_USAGE


def _plan(setup: Setup, catalog: Catalog, options: Options, jobs: int) -> ExplorationPlan:
    file = setup.file
    return ExplorationPlan(
        scenario=setup.scenario,
        catalog=catalog,
        verifiers=file.verifiers,
        gate=file.gate,
        system_name=system_name_of(setup, options.system_name),
        agent_digest=digest(setup.redactor.text(shlex.join(setup.command))),
        budget=options.budget or USUAL_BUDGET,
        seed=file.seed if options.seed is None else options.seed,
        run_seed=file.seed,
        max_delay_ms=options.max_delay_ms or longest_delay_ms(file.agent.timeout_s, setup.limits),
        wave=max(jobs, LEAST_WAVE),
        precedents=None if options.uses_prior else (),
    )


def _resumed(keeper: Keeper, search: UUID, plan: ExplorationPlan, options: Options) -> Checkpoint:
    try:
        book = keeper.read(search)
    except NotInStore as error:
        raise CommandFailed(f"--resume: {error}") from None
    if book.exploration.run_by == "studio":
        raise CommandFailed(f"--resume: the studio runs this search. See {book.exploration.url}")
    if _without_addresses(book.plan) != _without_addresses(plan):
        raise CommandFailed("--resume: the scenario has changed since. Start a new search.")
    if book.plan.agent_digest != plan.agent_digest:
        raise CommandFailed("--resume: this search was of another command. Start a new search.")
    for name in ("seed", "max_delay_ms"):
        if getattr(options, name) not in (None, own := getattr(book.plan, name)):
            raise CommandFailed(f"--resume: this search has --{name.replace('_', '-')} {own}.")
    if (options.budget or math.inf) < (used := book.exploration.runs_used):
        raise CommandFailed(f"--budget counts the {used:,} runs made so far. Give more than that.")
    terminal.warn([f"Its {used:,} runs are not repeated. If the agent has changed, start afresh."])
    keeper.resume(search, Resumption(budget=options.budget))
    return keeper.read(search)


def _without_addresses(plan: ExplorationPlan) -> object:
    """A test server may be on another port each time."""
    return plan.scenario.model_dump(exclude={"targets": {"__all__": {"url", "runner_only"}}})


def _save(keeper: Keeper, search: UUID, progress: Progress) -> Exploration:
    saved = keeper.save(search, progress)
    if saved.state is SearchState.RUNNING:
        gaps.print_progress(saved)
    return saved


def _model() -> OpenModel | None:
    if (spec := config().judge) is None:
        return None
    return partial(LlmJudge, spec, LOCAL_POLICY, config().limits, dict[str, str]())


def _tell(expedition: Expedition, keeper: Keeper, setup: Setup, options: Options) -> bool:
    """False if the JSON could not be written."""
    result = expedition.latest
    if (halt := expedition.halt) and halt.output is not None:
        terminal.say(str(halt), "bold", terminal.err)
        terminal.print_output(halt.output)
    gaps.print_report(result)
    if result.runs_used and (result.state is SearchState.STOPPED or options.minutes):
        terminal.say(f"To go on: {_command_to_resume(result, setup, options)}", "dim")
    try:
        if options.pdf:
            write(options.pdf, keeper.pdf(result.id))
    except StoreError as trouble:
        terminal.warn([f"{options.pdf} was not written. {trouble}"])
    return options.json is None or write(options.json, gaps.json_of(result))


def _command_to_resume(result: Exploration, setup: Setup, options: Options) -> str:
    words = ["chaosstudio", "explore", str(options.file), "--resume", str(result.id)]
    given = {"jobs": options.jobs, "json": options.json, "pdf": options.pdf, "judge": options.judge}
    words += [f"--{name}={value}" for name, value in given.items() if value]
    words += ["--live-writes"] * options.live_writes
    words += ["--", *map(setup.redactor.text, options.command)] if options.command else []
    return shlex.join(words)
