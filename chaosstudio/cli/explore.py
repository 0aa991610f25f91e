"""`chaosstudio explore`: search for the faults that break an agent."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import UUID

from chaosstudio.cli.draft import Draft
from chaosstudio.cli.errors import BAD_USAGE, FAILED, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import (
    as_command_errors,
    check_agent,
    check_caps,
    check_cases,
    judge_of,
    mask_root,
    open_store,
    read_setup,
    system_name_of,
    warnings_about,
)
from chaosstudio.cli.first_contact import draft_with_no_file
from chaosstudio.cli.masking import masked_invocation
from chaosstudio.cli.output import search, terminal
from chaosstudio.cli.output.files import check_outputs, remove_earlier, write
from chaosstudio.cli.saving import save_failures
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state import servers_on_state
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.engine.search.changes import source_digest
from chaosstudio.engine.search.checkpoint import Checkpoint, Resumption
from chaosstudio.engine.search.loop import AgentChanged, SearchLoop
from chaosstudio.engine.search.plan import (
    DEFAULT_BUDGET,
    MIN_WAVE,
    ExplorationPlan,
    default_delay_ms,
    meter_for_a_search,
    refusal_of_live_writes,
)
from chaosstudio.engine.search.report import Exploration, SearchState
from chaosstudio.engine.store import NotInStore, ResultStore, StoreError
from chaosstudio.judge.chained import OpenModel
from chaosstudio.net.egress import LOCAL_POLICY
from chaosstudio.net.llm_judge import LlmJudge
from chaosstudio.net.secrets import digest


@dataclass(frozen=True)
class Options:
    file: Path | None
    """None to watch the agent in its place."""
    command: Sequence[str]
    case: str | None
    variant: str | None
    budget: int | None
    minutes: float | None
    live_writes: bool
    save: bool
    json: Path | None
    pdf: Path | None
    seed: int | None
    jobs: int | None
    max_delay_ms: int | None
    no_prior: bool
    resume: UUID | None
    system_name: str | None
    judge: str | None
    max_model_calls: int | None
    max_cost: float | None


def explore_file(options: Options) -> int:
    outputs = {"--json": options.json, "--pdf": options.pdf}
    check_outputs(outputs, options.file)
    remove_earlier(outputs)
    with killing_children_on_exit(), as_command_errors(options.file):
        return _explore(options)


def _explore(options: Options) -> int:
    meter = meter_for_a_search(options.max_model_calls, options.max_cost)
    source, setup = _read_or_watch(options, meter)
    check_agent(setup, options.command)
    check_cases(setup, [options.case] if options.case else [])
    check_caps(setup, meter)
    if len(setup.cases) > 1 and not (options.case or options.resume):
        terminal.warn(["A search covers one case, and this is of the first. Choose with --case."])
    judge = judge_of(setup, options.judge)
    if (options.max_delay_ms or 0) > setup.limits.max_delay_ms:
        raise CommandFailed(f"--max-delay-ms is over {setup.limits.cite('max_delay_ms')}.")
    jobs = options.jobs or setup.file.jobs
    setup.check_profiles(catalog := discover_tools(setup), before_base_run=True)
    on_copies = servers_on_state(setup.file) if setup.state_folder else ()
    refusal = refusal_of_live_writes(setup.scenario, catalog, "pass --live-writes", on_copies)
    if refusal and options.file and not options.live_writes:
        raise CommandFailed(refusal)
    terminal.warn(warnings_about(setup, catalog, jobs))
    store, plan = open_store(), _plan(setup, catalog, options, jobs)
    with local_executor(setup, catalog, jobs, meter=meter) as executor:
        if options.resume:
            checkpoint = _resumed(store, options.resume, plan, options)
        else:
            checkpoint = store.start_search(plan)
        loop = SearchLoop(
            checkpoint,
            executor,
            store,
            open_model=_model(meter),
            judge=judge,
            on_progress=search.print_progress,
            on_base_run=partial(search.print_estimate, checkpoint, meter),
        )
        try:
            loop.run(options.minutes * 60 if options.minutes else math.inf)
        finally:  # What was proven before Ctrl-C still stands.
            if isinstance(loop.aborted, AgentChanged):
                raise CommandFailed(f"--resume: {loop.aborted}")
            is_written = _print_result(loop, store, setup, options, source)
    if loop.latest.failures:
        return FAILED
    if not loop.latest.is_a_pass:
        return NO_VERDICT
    return 0 if is_written else BAD_USAGE


def _read_or_watch(options: Options, meter: Meter) -> tuple[Path | Draft, Setup]:
    if options.file:
        return options.file, read_setup(options.file, options.variant)
    command = options.command
    draft = draft_with_no_file(command, meter, live_writes=options.live_writes, explores=True)
    setup = draft.setup(mask_root())
    if options.save:
        draft.command = draft.servers.agent_command(command)
    return draft, setup


def _plan(setup: Setup, catalog: Catalog, options: Options, jobs: int) -> ExplorationPlan:
    file, address = setup.file, setup.agent_address
    agent = (address.url if address else shlex.join(setup.command)) + setup.variant
    flags = {"variant": setup.variant, "judge": options.judge, "system-name": options.system_name}
    return ExplorationPlan(
        scenario=setup.scenario,
        case=options.case or "",
        catalog=catalog,
        verifiers=file.verifiers,
        gate=file.gate,
        settings=file.settings,
        system_name=system_name_of(setup, options.system_name),
        agent_digest=digest(setup.redactor.text(agent)),
        source_digest="" if address else source_digest(setup.folder, setup.command),
        budget=options.budget or DEFAULT_BUDGET,
        seed=file.seed if options.seed is None else options.seed,
        run_seed=file.seed,
        max_delay_ms=options.max_delay_ms or default_delay_ms(file.agent.timeout_s, setup.limits),
        wave=max(jobs, MIN_WAVE),
        precedents=() if options.no_prior else None,
        invocation=masked_invocation(options.file, options.command, setup.redactor, flags),
    )


def _resumed(
    store: ResultStore, search_id: UUID, plan: ExplorationPlan, options: Options
) -> Checkpoint:
    try:
        checkpoint = store.read_search(search_id)
    except NotInStore as error:
        raise CommandFailed(f"--resume: {error}") from None
    if checkpoint.exploration.run_by == "studio":
        raise CommandFailed(
            f"--resume: the studio runs this search. See {checkpoint.exploration.url}"
        )
    if _without_addresses(checkpoint.plan) != _without_addresses(plan):
        raise CommandFailed("--resume: the scenario has changed since. Start a new search.")
    if checkpoint.plan.agent_digest != plan.agent_digest:
        raise CommandFailed("--resume: this search was of another command. Start a new search.")
    if checkpoint.plan.source_digest not in ("", plan.source_digest):
        raise CommandFailed("--resume: the agent's code has changed since. Start a new search.")
    for name in ("seed", "max_delay_ms", "case"):
        if getattr(options, name) not in (None, own := getattr(checkpoint.plan, name)):
            raise CommandFailed(f"--resume: this search has --{name.replace('_', '-')} {own}.")
    if (options.budget or math.inf) < (used := checkpoint.exploration.runs_used):
        raise CommandFailed(f"--budget counts the {used:,} runs made so far. Give more than that.")
    store.resume_search(search_id, Resumption(budget=options.budget))
    return store.read_search(search_id)


def _without_addresses(plan: ExplorationPlan) -> object:
    """Return the scenario without its addresses: a test server's port may change."""
    return plan.scenario.model_dump(exclude={"targets": {"__all__": {"url", "runner_only"}}})


def _model(meter: Meter) -> OpenModel | None:
    if (spec := config().judge) is None:
        return None
    return partial(LlmJudge, spec, LOCAL_POLICY, config().limits, dict[str, str](), meter=meter)


def _print_result(
    loop: SearchLoop, store: ResultStore, setup: Setup, options: Options, source: Path | Draft
) -> bool:
    """Print the result, and write the reports. Returns False if the JSON was not written."""
    result = loop.latest
    if (aborted := loop.aborted) and aborted.output is not None:
        terminal.say(str(aborted), "bold", terminal.err)
        terminal.print_output(aborted.output)
    search.print_findings(result)
    if result.failures and not (options.save and save_failures(result.failures, source)):
        search.print_regression_tests(result)
    search.print_verdict(result)
    has_runs_left = options.minutes or loop.has_reached_a_cap
    if result.runs_used and (result.state is SearchState.STOPPED or has_runs_left):
        terminal.say(f"To go on: {_command_to_resume(result, setup, options)}", "dim")
    try:
        if options.pdf:
            write(options.pdf, store.search_pdf(result.id))
    except StoreError as trouble:
        terminal.warn([f"{options.pdf} was not written. {trouble}"])
    return options.json is None or write(options.json, search.json_of(result))


def _command_to_resume(result: Exploration, setup: Setup, options: Options) -> str:
    words = [
        "chaosstudio",
        "explore",
        *([str(options.file)] if options.file else []),
        "--resume",
        str(result.id),
    ]
    given: dict[str, object] = {
        "jobs": options.jobs,
        "json": options.json,
        "pdf": options.pdf,
        "judge": options.judge,
    }
    given["variant"] = options.variant
    given |= {"max-model-calls": options.max_model_calls, "max-cost": options.max_cost}
    words += [f"--{name}={value}" for name, value in given.items() if value]
    words += ["--live-writes"] * options.live_writes + ["--save"] * options.save
    words += ["--", *map(setup.redactor.text, options.command)] if options.command else []
    return shlex.join(words)
