"""The experiment loop: a base run for each case, then every profile for every case and trial."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from chaosstudio.data.wording import counted, printable, shortened
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report
from chaosstudio.domain.state import StateNoise
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import (
    Cancelled,
    Execution,
    Executor,
    ExperimentAborted,
    RunSpec,
    check_base_run,
)
from chaosstudio.engine.experiments.base_runs import BaseRun, fit_profiles, state_noise
from chaosstudio.engine.experiments.estimate import Estimate, estimate
from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.plan import (
    SEEDS_PER_TRIAL,
    ExperimentPlan,
    PlannedProfile,
    PlannedProfiles,
    PresetName,
    TrialKey,
)
from chaosstudio.engine.experiments.result import Experiment
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.store import HEARTBEAT_S, ResultStore, StoreError, heartbeat
from chaosstudio.engine.target_judge import TargetJudge, TargetModel
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import Probabilistic, TriggerContext

MAX_REDRAWS = 5
MAX_FAILED_BASES = 5
"""If so many cases fail their base run before one passes, the agent itself is broken."""

OnTrial = Callable[[TrialKey, TrialResult, int], None]
"""Is told of each trial that ends, and how many are planned so far."""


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
        on_estimate: Callable[[Estimate], None] = lambda estimate: None,
    ) -> None:
        self._on_estimate = on_estimate
        self._experiment, self._plan = experiment, plan
        self._executor, self._store, self._judge, self._on_trial = executor, store, judge, on_trial
        self._heartbeat_s = min(HEARTBEAT_S, limits.max_quiet_seconds / 5)
        self._of_cases: list[PlannedProfiles] = []
        self._total = 0
        self._results, self._lock = defaultdict[str, list[TrialResult]](list), threading.Lock()
        """By profile. The base runs are under the empty name."""
        self._bases: dict[str, BaseRun] = {}
        """By case. With no cases, the one base run is under the empty id."""
        self._noise: dict[str, tuple[StateNoise, ...] | None] = {}
        """By case, where its base runs leave different end states."""
        self.failed_bases: dict[str, ExperimentAborted] = {}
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
            known = reduce(PlannedProfiles.including, self._of_cases, PlannedProfiles())
            so_far = conclude(self._plan, known, bases, self._results, str(error), self._of_cases)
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
        plan, cases = self._plan, self._plan.case_ids
        self._total = len(cases)
        self._executor.map(self._run_base, cases or [""])
        bases = [self._bases[case] for case in cases or [""] if case in self._bases]
        if not bases:
            raise self._every_base_failed()
        tools = (tool for base in bases for tool in base.known.tools)
        check_tools(bases[0].known.with_unknown(tools) if cases else bases[0].known)
        fitted = {own.case: own for own in fit_profiles(plan, profiles, only, bases)}
        for case in cases or [""]:
            failure = printable(shortened(str(self.failed_bases.get(case, "")), 2000))
            own = fitted.get(case) or PlannedProfiles(case=case, problem=failure)
            self._store.set_profiles(self._experiment.id, own)
            self._of_cases.append(own)
        trials: list[tuple[str, ProfileSpec | None, int]] = [
            (case, planned.profile, number)
            for number in range(1, max([plan.trials, *plan.profile_trials.values()]) + 1)
            for case, own in fitted.items()
            for planned in own.profiles
            if number <= plan.trials_of(planned.profile.name)
        ]
        tested = [base for base in bases if fitted[base.case].profiles]
        changing = {base.case for base in tested if base.has_changed_state}
        plain = [case for case in fitted if case not in changing]
        trials += [(case, None, n) for n in range(2, plan.base_trials + 1) for case in plain]
        repeats = [(case, None, 0) for case in changing] * max(plan.base_trials - 1, 1)
        self._total = len(cases or [""]) + len(repeats) + len(trials)
        if not cases:
            self._add_result(TrialKey(seed=plan.seed), bases[0].result)
        self._on_estimate(
            estimate(
                (self._bases[case].record, profile) for case, profile, _ in (*trials, *repeats)
            )
        )
        self._executor.map(self._learn_noise, tested)
        self._executor.map(lambda trial: self._run_trial(*trial), trials)
        self._stop_at_a_cap()

    def _stop_at_a_cap(self) -> None:
        if reason := self._executor.meter.why_stopped:
            raise ExperimentAborted(reason)

    def _learn_noise(self, base: BaseRun) -> None:
        """Repeat a base run that has changed the state, before any chaos run is set against it."""
        planned = max(self._plan.base_trials, 2)

        def repeat(number: int) -> tuple[Report, TrialResult]:
            self._stop_at_a_cap()
            key = TrialKey(trial=number, seed=self._plan.seed_of(number), case=base.case)
            result, execution = self._run_once(key)
            with self._lock:
                self._total += number > planned
            self._add_result(key, result)
            return execution.agent.report, result

        self._noise[base.case] = state_noise(base.record.report.state, repeat, planned)

    def _run_base(self, case: str) -> None:
        """Make a case's first base run. If it fails, the other cases go on without this one."""
        key = TrialKey(seed=self._plan.seed, case=case)
        result, execution = self._run_once(key)
        record = execution.load_record()
        if case:
            self._add_result(key, result)
        self._stop_at_a_cap()
        try:
            unjudged = None if result.status == "scored" else result.status_reason
            check_base_run(execution.agent, record, result, unjudged, self._executor.agent)
        except ExperimentAborted as failure:
            if not case:
                raise
            self.failed_bases[case] = failure
            if not self._bases and len(self.failed_bases) >= MAX_FAILED_BASES:
                raise self._every_base_failed() from None
            return
        self._bases[case] = BaseRun(case, result, record)
        if self._judge and not self._open_model:
            self._open_model = self._judge.opener(record.events, self._executor.meter)

    def _every_base_failed(self) -> ExperimentAborted:
        case = next(case for case in self._plan.case_ids if case in self.failed_bases)
        failure, tried = self.failed_bases[case], len(self.failed_bases)
        others = f", and the base runs of {counted(tried - 1, 'other case')} failed too"
        where = f"That was the case '{case}'{others if tried > 1 else ''}."
        return ExperimentAborted(f"{failure} {where}", failure.output)

    def _run_trial(self, case: str, profile: ProfileSpec | None, number: int) -> None:
        """Run one trial, again with the next seed if a random fault happened not to fire."""
        if self._executor.meter.why_stopped:  # Those in flight may still end without the model.
            return
        name = profile.name if profile else None
        for seed in seeds_to_try(profile, self._plan.seed_of(number)):
            key = TrialKey(profile=name, trial=number, seed=seed, case=case)
            result, _ = self._run_once(key, profile)
            if not (profile and was_spared_by_chance(profile, result)):
                break
        self._add_result(key, result)

    def _run_once(
        self, key: TrialKey, profile: ProfileSpec | None = None
    ) -> tuple[TrialResult, Execution]:
        start_run = partial(self._store.start_run, self._experiment.id, key)
        base = self._bases.get(key.case)
        spec = RunSpec(
            id=start_run(),
            seed=key.seed,
            case=key.case,
            profile=profile,
            recordings=base.recordings if base and profile else {},
            listed_tools=base.known.tools if base else (),
            state_noise=self._noise.get(key.case),
            needs_record=base is None or self._judge is not None,
        )
        with heartbeat(start_run, self._heartbeat_s):
            execution = self._executor.execute(spec)
            result = self._store.complete_run(spec.id, execution.agent.report)
            if result.is_unclear and base and profile and self._open_model:
                with self._open_model() as model:
                    record = replace(execution.load_record(), base=base.record)
                    answers = model.answers_about(record)
                result = self._store.add_model_answers(spec.id, answers)
        return result, execution

    def _add_result(self, key: TrialKey, result: TrialResult) -> None:
        placed = result.model_copy(update={"trial": key.trial, "case": key.case})
        with self._lock:
            self._results[key.profile or ""].append(placed)
            self._on_trial(key, result, self._total)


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
