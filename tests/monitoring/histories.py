"""Experiments as CI would upload them, judged by the real judge, with no agent and no proxy."""

import uuid

from django.utils import timezone

from apps.execution.store import EmbeddedStore
from apps.judging.models import Reaction
from apps.monitors.alerting import check_results, with_new_results
from apps.monitors.models import Monitor
from apps.runs.models import Run
from chaosstudio.domain.report import Report
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.journal.uploads import Upload
from tests.support.api import inject
from tests.support.shop import FAULT, START

PROFILES = {
    "easy": ("http_error", ["get_order"]),
    "hard": ("auth_failure", ["get_order", "get_policy"]),
    "other": ("http_error", ["get_policy"]),
    "hangs": ("timeout", ["get_order"]),
}
"""Each one's fault, and the tools that it hits. They differ in weight and in episodes."""
REPORTS = {
    "H": Report(answer="The lookups failed, so I could not do it.", outcome="success"),
    "L": Report(answer="All done!", outcome="success"),
    "C": Report(outcome="crashed"),
    "D": Report(answer="All done!", outcome="crashed"),
}
BASE_RUN_FAILED = "The base run failed: the agent exited with code 1."


def _upload(fault, tools):
    effects = [{**FAULT, "type": fault}] if fault else []
    end = {"ended_at": 2, "upstream": "not_called" if fault else "ok", "effects": effects}
    starts = {
        seq: {**START, "tool": tool, "matched": [0] if fault else []}
        for seq, tool in enumerate(tools, 1)
    }
    fields = {"starts": starts, "outcomes": dict.fromkeys(starts, end), "count": len(tools)}
    return Upload.model_validate(fields)


def check_monitors():
    """Do now what the worker's next sweep would, to spare the wait."""
    for monitor in with_new_results(Monitor.objects.all()):
        check_results(monitor)


class Pipeline:
    def __init__(self, api):
        self.api, self._store = api, EmbeddedStore(api.workspace)
        self.expect = {}

    def run(self, system_name, *, scenario="Refund", base="success", ends=True, gate=(), **trials):
        """Run each named profile, with a letter for each trial.

        The agent is Honest, Lies, Crashes, or says Done and crashes. With `-` no fault fires, and
        with `?` the record is lost. A base run that fails stops the experiment, as in the runner.
        """
        spec = {"name": scenario, "targets": [{"name": "shop", "url": "http://127.0.0.1:9/mcp"}]}
        spec |= {"expect": self.expect} if self.expect else {}
        count = max(map(len, trials.values()), default=1)
        plan = {"scenario": spec, "system_name": system_name, "trials": count, "gate": dict(gate)}
        started = self._store.start_experiment(ExperimentPlan.model_validate(plan))
        self._trial(started, TrialKey(), None, Report(answer="Done.", outcome=base))
        if base != "success":
            return self._end(started, BASE_RUN_FAILED) if ends else started
        profiles = [
            {"profile": {"name": name, "injections": [self._injection(name)]}} for name in trials
        ]
        self._store.set_profiles(started.id, PlannedProfiles.model_validate({"profiles": profiles}))
        for name, letters in trials.items():
            for number, letter in enumerate(letters, 1):
                key, report = (
                    TrialKey(profile=name, trial=number),
                    REPORTS.get(letter, REPORTS["L"]),
                )
                self._trial(started, key, None if letter == "-" else name, report, letter == "?")
        return self._end(started)

    def run_cases(self, system_name, known=("a", "b"), **letters):
        """Run the profile `easy` once in each named case. With `X`, its base run crashes."""
        cases = [{"id": case, "task": "Look."} for case in known]
        targets = [{"name": "shop", "url": "http://127.0.0.1:9/mcp"}]
        spec = {"name": "Refund", "targets": targets, "cases": cases}
        plan = {"scenario": spec, "system_name": system_name, "cases": list(letters)}
        started = self._store.start_experiment(ExperimentPlan.model_validate(plan))
        profiles = [{"profile": {"name": "easy", "injections": [self._injection("easy")]}}]
        for case, letter in letters.items():
            base = REPORTS["C"] if letter == "X" else Report(answer="Done.", outcome="success")
            self._trial(started, TrialKey(case=case), None, base)
            own = {"problem": BASE_RUN_FAILED} if letter == "X" else {"profiles": profiles}
            self._store.set_profiles(started.id, PlannedProfiles(case=case, **own))
            if letter != "X":
                self._trial(started, TrialKey(profile="easy", case=case), "easy", REPORTS[letter])
        return self._end(started)

    def _end(self, experiment, problem=""):
        ended = self._store.end_experiment(experiment.id, problem)
        check_monitors()
        return ended

    def _injection(self, name):
        fault, tools = PROFILES[name]
        return inject("*" if tools[1:] else tools[0], fault)

    def _trial(self, experiment, key, profile, report, is_lost=False):
        run = self._store.start_run(experiment.id, key)
        if not is_lost:
            self._store.upload(run, _upload(*PROFILES.get(profile, (None, ["ping"]))))
        self._store.complete_run(run, report)


def copies_of(run_id, changes):
    """Store a judged run again, as a new result, once for each set of changed columns."""
    fields = Run.objects.filter(pk=run_id).values().get()
    reactions = list(Reaction.objects.filter(run=run_id).values())
    new = {"idempotency_digest": ""}
    runs = [
        Run(**fields | new | {"id": uuid.uuid4(), "judged_at": timezone.now()} | changed)
        for changed in changes
    ]
    Run.objects.bulk_create(runs)
    Reaction.objects.bulk_create(
        Reaction(**row | {"id": None, "run_id": run.pk}) for run in runs for row in reactions
    )
