"""A base run, then every profile for every trial."""

from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from uuid import UUID

from chaosstudio.domain.recording import Recording, replays_of
from chaosstudio.domain.report import RunOutcome
from chaosstudio.engine.agents.processes import Cancelled
from chaosstudio.engine.executor import FOR_NO_CALLS, Played, Player
from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.presets import Drafting
from chaosstudio.engine.experiments.result import Experiment, TrialResult
from chaosstudio.engine.experiments.trials import (
    fault_of_base_run,
    met_a_gap,
    seeds_to_try,
    was_spared_by_chance,
)
from chaosstudio.engine.local.environment import ExperimentAborted, LocalEnvironment
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.engine.search.lab import record_of
from chaosstudio.engine.store import HEARTBEAT_S, ResultStore, StoreError, heartbeat
from chaosstudio.engine.target_judge import TargetJudge, TargetModel
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.record import RunRecord

Progress = Callable[[TrialKey, TrialResult, int], None]
"""Is told of each trial that ends, and how many there are in all."""


class Runner:
    def __init__(
        self,
        stage: LocalEnvironment,
        studio: ResultStore,
        plan: ExperimentPlan,
        judge: TargetJudge | None = None,
    ) -> None:
        self._stage, self._setup, self._studio, self._plan = stage, stage.setup, studio, plan
        self._bench = LocalProxy(
            studio, stage.servers, stage.setup.limits, keeps_records=bool(judge)
        )
        self._judge = judge
        self._open_model: Callable[[], TargetModel] | None = None
        self._base: RunRecord | None = None
        self._player = Player(stage, self._bench, plan.catalog)
        self._lineup, self._cells = PlannedProfiles(), defaultdict[str, list[TrialResult]](list)
        self._recordings: dict[str, Recording] = {}
        self.halt: ExperimentAborted | None = None
        """Why the experiment stopped short, if it did."""

    def run(
        self, jobs: int = 1, only: Collection[str] = (), progress: Progress | None = None
    ) -> Experiment:
        started = self._studio.start(self._plan)
        self._id = started.id
        try:
            return self._run(jobs, only, progress)
        except StoreError as trouble:  # What has been proven so far still stands.
            bases = self._cells.pop("", [])
            so_far = conclude(self._plan, self._lineup, bases, self._cells, str(trouble))
            self.halt = ExperimentAborted(str(trouble))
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
        except ExperimentAborted as halt:
            self.halt = self._player.halt or halt
        except BaseException as error:
            self.halt = self._player.halt
            if not (self.halt and isinstance(error, Cancelled)):
                with suppress(StoreError):
                    self._studio.end(self._id, cancelled=True)
                raise
        return self._studio.end(self._id, problem=str(self.halt or ""))

    def _play_all(self, pool: ThreadPoolExecutor, only: Collection[str]) -> None:
        slot = TrialKey(seed=self._plan.seed)
        cell, base = pool.submit(self._play, slot, None).result()
        if problem := _fault_of_base_run(cell, base):
            output = "\n".join(filter(None, (base.ended.output, str(base.berth.server_log))))
            raise ExperimentAborted(
                f"The base run failed: {problem}", self._setup.redactor.text(output)
            )
        self._cells[""].append(cell)
        if self._judge:
            self._base = record_of(self._plan, (), slot.seed, base.berth, base.report)
            self._open_model = self._judge.opener(self._base.events)
        self._recordings = replays_of(self._setup.scenario, base.berth.events, self._plan.catalog)
        self._lineup = lineup = Drafting(self._setup, self._plan.catalog, base.berth.habits).lineup(
            only
        )
        self._studio.set_lineup(self._id, lineup)
        total = len(lineup.profiles) * self._plan.trials + self._plan.base_trials
        self._progress(slot, cell, total)
        trials = [
            pool.submit(self._trial, entrant.profile, trial)
            for trial in range(1, self._plan.trials + 1)
            for entrant in lineup.profiles
        ]
        trials += [pool.submit(self._trial, None, n) for n in range(2, self._plan.base_trials + 1)]
        for trial in as_completed(trials):
            self._progress(*trial.result(), total)

    def _trial(self, profile: ProfileSpec | None, trial: int) -> tuple[TrialKey, TrialResult]:
        name = profile.name if profile else None
        for seed in seeds_to_try(profile, self._plan.seed_of(trial)):
            slot = TrialKey(profile=name, trial=trial, seed=seed)
            cell, _ = self._play(slot, profile)
            if not (profile and was_spared_by_chance(profile, cell)):
                break
        self._cells[name or ""].append(cell.model_copy(update={"trial": trial}))
        return slot, cell

    def _play(self, slot: TrialKey, profile: ProfileSpec | None) -> tuple[TrialResult, Played]:
        self._stage.processes.check_not_cancelled()
        every_s = min(HEARTBEAT_S, self._setup.limits.max_quiet_seconds / 5)
        try:
            run_id = self._studio.start_run(self._id, slot)
            with heartbeat(partial(self._studio.keep_alive, self._id, slot), every_s):
                return self._play_and_judge(run_id, slot, profile)
        finally:
            self._studio.leave_thread()

    def _play_and_judge(
        self, run_id: UUID, slot: TrialKey, profile: ProfileSpec | None
    ) -> tuple[TrialResult, Played]:
        recordings = self._recordings if profile else {}
        played = self._player.play(run_id, slot.seed, profile, recordings)
        cell = self._studio.complete(run_id, played.report)
        if cell.is_unclear and profile and self._open_model:
            record = record_of(
                self._plan, profile.injections, slot.seed, played.berth, played.report
            )
            with self._open_model() as model:
                answers = model.answers_about(replace(record, base=self._base))
            cell = self._studio.settle(run_id, answers)
        return cell, played


def _fault_of_base_run(cell: TrialResult, base: Played) -> str | None:
    # A test runner's exit code for a failed assertion leaves the outcome as it was.
    ended_badly = base.report.outcome not in (None, RunOutcome.SUCCESS)
    if (base.ended.timed_out or base.ended.code) and ended_badly and not met_a_gap(cell):
        return f"the agent {base.ended.how}."
    return fault_of_base_run(cell, base.report, None if base.berth.habits.calls else FOR_NO_CALLS)
