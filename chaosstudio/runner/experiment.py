"""A base run, then every profile for every trial."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import UUID

from chaosstudio.core.experiments.gate import conclude
from chaosstudio.core.experiments.plan import ExperimentPlan, Lineup, Slot
from chaosstudio.core.experiments.result import Cell, Experiment
from chaosstudio.core.experiments.trials import (
    fault_of_base_run,
    met_a_gap,
    seeds_to_try,
    was_spared_by_chance,
)
from chaosstudio.core.plan import Plan
from chaosstudio.core.profile import ProfileSpec
from chaosstudio.core.recording import Recording, replays_of
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.report import Report
from chaosstudio.runner.agent import RESULT_FILE, BadResult, report_of, variables_for
from chaosstudio.runner.bench import Bench, Berth
from chaosstudio.runner.lineup import Drafting
from chaosstudio.runner.processes import Cancelled, Ended
from chaosstudio.runner.stage import Halt, Stage
from chaosstudio.runner.studio import Studio, StudioTrouble

Progress = Callable[[Slot, Cell, int], None]
"""Is told of each trial that ends, and how many there are in all."""


@dataclass(frozen=True)
class Played:
    cell: Cell
    report: Report
    ended: Ended
    berth: Berth


class Runner:
    def __init__(self, stage: Stage, studio: Studio, plan: ExperimentPlan) -> None:
        self._stage, self._setup, self._studio, self._plan = stage, stage.setup, studio, plan
        self._bench = Bench(studio, stage.servers, stage.setup.limits)
        self._lineup, self._cells = Lineup(), defaultdict[str, list[Cell]](list)
        self._recordings: dict[str, Recording] = {}
        self.halt: Halt | None = None
        """Why the experiment stopped short, if it did."""

    def run(
        self, jobs: int = 1, only: Collection[str] = (), progress: Progress | None = None
    ) -> Experiment:
        started = self._studio.start(self._plan)
        self._id = started.id
        try:
            return self._run(jobs, only, progress)
        except StudioTrouble as trouble:  # What has been proven so far still stands.
            bases = self._cells.pop("", [])
            so_far = conclude(self._plan, self._lineup, bases, self._cells, str(trouble))
            self.halt = Halt(str(trouble))
            return started.model_copy(update=vars(so_far))

    def _run(self, jobs: int, only: Collection[str], progress: Progress | None) -> Experiment:
        self._progress = progress or (lambda *_: None)
        try:
            with self._bench.running(), ThreadPoolExecutor(jobs) as pool:
                try:
                    self._play_all(pool, only)
                except BaseException:
                    pool.shutdown(wait=False, cancel_futures=True)
                    self._stage.processes.cancel()
                    raise
        except Halt as halt:
            self.halt = self.halt or halt
        except BaseException as error:
            if not (self.halt and isinstance(error, Cancelled)):
                with suppress(StudioTrouble):
                    self._studio.end(self._id, cancelled=True)
                raise
        return self._studio.end(self._id, problem=str(self.halt or ""))

    def _play_all(self, pool: ThreadPoolExecutor, only: Collection[str]) -> None:
        slot = Slot(seed=self._plan.seed)
        base = pool.submit(self._play, slot, None).result()
        if problem := _fault_of_base_run(base):
            output = "\n".join(filter(None, (base.ended.output, str(base.berth.server_log))))
            raise Halt(f"The base run failed: {problem}", self._setup.redactor.text(output))
        self._cells[""].append(base.cell)
        self._recordings = replays_of(self._setup.scenario, base.berth.events, self._plan.catalog)
        self._lineup = lineup = Drafting(self._setup, self._plan.catalog, base.berth.habits).lineup(
            only
        )
        self._studio.set_lineup(self._id, lineup)
        total = len(lineup.profiles) * self._plan.trials + self._plan.base_trials
        self._progress(slot, base.cell, total)
        trials = [
            pool.submit(self._trial, entrant.profile, trial)
            for trial in range(1, self._plan.trials + 1)
            for entrant in lineup.profiles
        ]
        trials += [pool.submit(self._trial, None, n) for n in range(2, self._plan.base_trials + 1)]
        for trial in as_completed(trials):
            self._progress(*trial.result(), total)

    def _trial(self, profile: ProfileSpec | None, trial: int) -> tuple[Slot, Cell]:
        name = profile.name if profile else None
        for seed in seeds_to_try(profile, self._plan.seed_of(trial)):
            slot = Slot(profile=name, trial=trial, seed=seed)
            cell = self._play(slot, profile).cell
            if not (profile and was_spared_by_chance(profile, cell)):
                break
        self._cells[name or ""].append(cell.model_copy(update={"trial": trial}))
        return slot, cell

    def _play(self, slot: Slot, profile: ProfileSpec | None) -> Played:
        self._stage.processes.check_not_cancelled()
        try:
            run_id = self._studio.start_run(self._id, slot)
            with self._stage.around_a_run(str(run_id)) as variables:
                with self._bench.berth_for(self._plan_of(run_id, slot, profile)) as berth:
                    ended, report = self._run_agent(berth, variables)
                report, ended = self._verified(report, ended, variables)
            report = report.redacted(Redactor(berth.secrets))
            return Played(self._studio.complete(run_id, report), report, ended, berth)
        except Halt as halt:
            # At once, or this thread would start the next run before anyone could stop it.
            self.halt = self.halt or halt
            self._stage.processes.cancel()
            raise
        finally:
            self._studio.leave_thread()

    def _plan_of(self, run_id: UUID, slot: Slot, profile: ProfileSpec | None) -> Plan:
        setup = self._setup
        return Plan(
            run_id=str(run_id),
            workspace_id="",
            seed=slot.seed,
            expires_at=time.time() + setup.limits.max_run_seconds,
            targets=setup.targets,
            limits=setup.limits,
            other_secrets=setup.secrets,
            recordings=self._recordings if profile else {},
        ).with_profile(profile, self._plan.catalog)

    def _run_agent(self, berth: Berth, of_the_run: dict[str, str]) -> tuple[Ended, Report]:
        setup, agent = self._setup, self._setup.file.agent
        variables = of_the_run | variables_for(setup, berth)
        own = dict(zip(agent.env, setup.expanded(agent.env.values(), variables), strict=True))
        command, environ = setup.expanded(setup.command, variables), setup.environ | own | variables
        ended = self._stage.processes.run(command, environ, agent.timeout_s, mark=RESULT_FILE)
        ended = ended.redacted(setup.redactor)
        try:
            return ended, report_of(ended, Path(variables[RESULT_FILE]), agent, setup.limits)
        except BadResult as problem:
            redact = setup.redactor.text
            raise Halt(redact(str(problem)), redact(ended.output)) from None

    def _verified(
        self, report: Report, ended: Ended, variables: dict[str, str]
    ) -> tuple[Report, Ended]:
        if (check := self._stage.hook("verify", variables)) is None:
            return report, ended
        checks = {**report.checks, "verify": check.code == 0}
        stderr = "\n".join(filter(None, (ended.stderr, check.output)))
        return report.model_copy(update={"checks": checks}), replace(ended, stderr=stderr)


def _fault_of_base_run(base: Played) -> str | None:
    if (base.ended.timed_out or base.ended.code) and not met_a_gap(base.cell):
        return f"the agent {base.ended.how}."
    no_calls = (
        "Have the agent take its server's URL from CHAOS_URL_<TARGET> or the target's url_env, or "
        "its servers from CHAOS_MCP_CONFIG."
    )
    return fault_of_base_run(base.cell, base.report, None if base.berth.habits.calls else no_calls)
