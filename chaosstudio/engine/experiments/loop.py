"""The experiment loop: a base run, then every profile for every trial."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.executor import (
    Cancelled,
    Execution,
    Executor,
    ExperimentAborted,
    RunSpec,
    check_base_run,
)
from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.plan import (
    SEEDS_PER_TRIAL,
    ExperimentPlan,
    PlannedProfile,
    PlannedProfiles,
    PresetName,
    TrialKey,
)
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.reach import notes_on_reach, why_out_of_reach
from chaosstudio.engine.experiments.result import Experiment, TrialResult
from chaosstudio.engine.store import HEARTBEAT_S, ResultStore, StoreError, heartbeat
from chaosstudio.engine.target_judge import TargetJudge, TargetModel
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import Probabilistic, TriggerContext
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.replay import replays_of
from chaosstudio.protocols.tool_index import with_called_tools

MAX_REDRAWS = 5

OnTrial = Callable[[TrialKey, TrialResult, int], None]
"""Is told of each trial that ends, and how many there are in all."""


class ExperimentLoop:
    """Runs one experiment that the store has started.

    With a `judge`, a model settles the episodes that the built-in judge leaves open.
    """

    def __init__(
        self,
        experiment: Experiment,
        plan: ExperimentPlan,
        executor: Executor,
        store: ResultStore,
        limits: Limits,
        *,
        judge: TargetJudge | None = None,
        on_trial: OnTrial = lambda key, result, total: None,
    ) -> None:
        self._experiment, self._plan = experiment, plan
        self._executor, self._store, self._judge, self._on_trial = executor, store, judge, on_trial
        self._heartbeat_s = min(HEARTBEAT_S, limits.max_quiet_seconds / 5)
        self._profiles = PlannedProfiles()
        self._results, self._lock = defaultdict[str, list[TrialResult]](list), threading.Lock()
        """By profile. The base runs are under the empty name."""
        self._base: RunRecord | None = None
        self._recordings: dict[str, Recording] = {}
        self._served_tools: Sequence[Tool] = ()
        self._open_model: Callable[[], TargetModel] | None = None
        self.aborted: ExperimentAborted | None = None
        """Why the experiment stopped short, if it did."""

    def run(
        self,
        profiles: Sequence[PlannedProfile | PresetName],
        only: Collection[str] = (),
        check_tools: Callable[[Catalog], None] = lambda catalog: None,
    ) -> Experiment:
        """Make all runs, and return the result. `only` picks some profiles by name.

        `check_tools` gets the tools that are known after the base run, and may raise ConfigError.
        """
        end = partial(self._store.end_experiment, self._experiment.id)
        try:
            try:
                self._run_all(profiles, only, check_tools)
            except ExperimentAborted as aborted:
                self.aborted = aborted
            return end(str(self.aborted or ""))
        except StoreError as error:
            self.aborted = ExperimentAborted(str(error))
            with suppress(StoreError):
                end(str(error))
            # What has been proven so far still stands.
            bases = self._results.pop("", [])
            so_far = conclude(self._plan, self._profiles, bases, self._results, str(error))
            return self._experiment.model_copy(update=vars(so_far))
        except ConfigError as error:
            with suppress(StoreError):
                end(" ".join(text for _, text in error.problems))
            raise
        except BaseException as error:
            is_cancelled = isinstance(error, KeyboardInterrupt | Cancelled)
            with suppress(StoreError):
                end("" if is_cancelled else "The runner stopped on an error.", is_cancelled)
            raise

    def _run_all(
        self,
        profiles: Sequence[PlannedProfile | PresetName],
        only: Collection[str],
        check_tools: Callable[[Catalog], None],
    ) -> None:
        plan, key = self._plan, TrialKey(seed=self._plan.seed)
        [(result, execution)] = self._executor.map(self._run_once, [key])
        self._base = base = execution.load_record()
        unjudged = None if result.status == "scored" else result.status_reason
        check_base_run(execution.agent, base, result, unjudged, self._executor.agent)
        self._open_model = self._judge.opener(base.events) if self._judge else None
        check_tools(known := with_called_tools(base.catalog, plan.scenario, base.events))
        self._served_tools = known.tools
        self._recordings = replays_of(plan.scenario, base.events, base.catalog)
        chosen = expand_presets(
            profiles,
            plan.scenario,
            base.catalog,
            plan.settings,
            base.events,
            only,
            lists_read=base.lists_read,
            discovered=plan.catalog,
        )
        if problem := why_out_of_reach((planned.profile for planned in chosen.profiles), base):
            raise ExperimentAborted(problem)
        self._profiles = chosen.model_copy(update={"notes": (*chosen.notes, *notes_on_reach(base))})
        self._store.set_profiles(self._experiment.id, self._profiles)
        self._add_result(key, result)
        trials: list[tuple[ProfileSpec | None, int]] = [
            (planned.profile, number)
            for number in range(1, plan.trials + 1)
            for planned in self._profiles.profiles
        ]
        trials += [(None, number) for number in range(2, plan.base_trials + 1)]
        self._executor.map(lambda trial: self._run_trial(*trial), trials)

    def _run_trial(self, profile: ProfileSpec | None, number: int) -> None:
        """Run one trial, again with the next seed if a random fault happened not to fire."""
        for seed in seeds_to_try(profile, self._plan.seed_of(number)):
            key = TrialKey(profile=profile.name if profile else None, trial=number, seed=seed)
            result, _ = self._run_once(key, profile)
            if not (profile and was_spared_by_chance(profile, result)):
                break
        self._add_result(key, result)

    def _run_once(
        self, key: TrialKey, profile: ProfileSpec | None = None
    ) -> tuple[TrialResult, Execution]:
        start_run = partial(self._store.start_run, self._experiment.id, key)
        spec = RunSpec(
            id=start_run(),
            seed=key.seed,
            profile=profile,
            recordings=self._recordings if profile else {},
            listed_tools=self._served_tools,
            needs_record=self._base is None or self._judge is not None,
        )
        with heartbeat(start_run, self._heartbeat_s):
            execution = self._executor.execute(spec)
            result = self._store.complete_run(spec.id, execution.agent.report)
            if result.is_unclear and profile and self._open_model:
                with self._open_model() as model:
                    answers = model.answers_about(replace(execution.load_record(), base=self._base))
                result = self._store.add_model_answers(spec.id, answers)
        return result, execution

    def _add_result(self, key: TrialKey, result: TrialResult) -> None:
        total = len(self._profiles.profiles) * self._plan.trials + self._plan.base_trials
        with self._lock:
            self._results[key.profile or ""].append(result.model_copy(update={"trial": key.trial}))
            self._on_trial(key, result, total)


def seeds_to_try(profile: ProfileSpec | None, first: int) -> list[int]:
    """Return a trial's seeds. The last is sure to fire, or a rare fault would often go untested."""
    injections, last = list(enumerate(profile.injections if profile else ())), first + MAX_REDRAWS
    sure = (
        seed
        for seed in range(last, first + SEEDS_PER_TRIAL)
        for index, one in injections
        if isinstance(one.trigger, Probabilistic)
        and one.trigger.is_due(TriggerContext(seed, index, 1, 1))
    )
    return [*range(first, last), next(sure, last)]


def was_spared_by_chance(profile: ProfileSpec, result: TrialResult) -> bool:
    """Whether the run has no score only because a random fault did not fire."""
    return result.status == "inconclusive" and any(
        isinstance(injection.trigger, Probabilistic) and tally.matched and not tally.fired
        for injection, tally in zip(profile.injections, result.injections, strict=False)
    )
