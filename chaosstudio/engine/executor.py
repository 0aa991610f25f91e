"""One run of the agent, between its hooks."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import UUID

from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.agents.command import (
    RESULT_FILE,
    BadResult,
    report_of,
    variables_for,
    with_pytest_options,
)
from chaosstudio.engine.agents.processes import Ended
from chaosstudio.engine.local.environment import ExperimentAborted, LocalEnvironment
from chaosstudio.engine.local.proxy import Berth, LocalProxy
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.journal.plan import RunPlan

FOR_NO_CALLS = (
    "Have the agent take its server's URL from CHAOS_URL_<TARGET> or the target's url_env, or its "
    "servers from CHAOS_MCP_CONFIG."
)


@dataclass(frozen=True)
class Played:
    report: Report
    ended: Ended
    berth: Berth


class Player:
    def __init__(self, stage: LocalEnvironment, bench: LocalProxy, catalog: Catalog) -> None:
        self._stage, self._setup, self._bench, self._catalog = stage, stage.setup, bench, catalog
        self.halt: ExperimentAborted | None = None
        """The first, which has cancelled every other run."""

    def play(
        self, run_id: UUID, seed: int, profile: ProfileSpec | None, recordings: dict[str, Recording]
    ) -> Played:
        setup, scenario = self._setup, self._setup.scenario
        plan = RunPlan(
            run_id=str(run_id),
            workspace_id="",
            seed=seed,
            expires_at=time.time() + setup.limits.max_run_seconds,
            targets=setup.targets,
            limits=setup.limits,
            other_secrets=setup.secrets,
            mask_key=setup.mask_key,
            public_text="\n".join([scenario.task, *scenario.expect.answer_contains]),
            recordings=recordings,
        )
        try:
            return self._play(plan.with_profile(profile, self._catalog))
        except ExperimentAborted as halt:
            # At once, or this thread would start the next run before anyone could stop it.
            self.halt = self.halt or halt
            self._stage.processes.cancel()
            raise

    def _play(self, plan: RunPlan) -> Played:
        with self._stage.around_a_run(plan.run_id) as variables:
            with self._bench.berth_for(plan) as berth:
                ended, report = self._run_agent(berth, variables)
            report, ended = self._verified(report, ended, variables)
        berth.redactor = berth.redactor.knowing(berth.shown.without(report.credentials))
        berth.server_log.redact(berth.redactor)
        return Played(report.redacted(berth.redactor), ended.redacted(berth.redactor), berth)

    def _run_agent(self, berth: Berth, of_the_run: dict[str, str]) -> tuple[Ended, Report]:
        setup, agent = self._setup, self._setup.file.agent
        variables = of_the_run | variables_for(setup, berth)
        own = dict(zip(agent.env, setup.expanded(agent.env.values(), variables), strict=True))
        command = setup.expanded(setup.command, variables)
        environ = with_pytest_options(setup.environ | own | variables)
        ended = self._stage.processes.run(command, environ, agent.timeout_s, mark=RESULT_FILE)
        self._bench.catch_up(variables["CHAOS_RUN_ID"])
        ended = ended.redacted(berth.redactor)
        result_file = Path(variables[RESULT_FILE])
        try:
            return ended, report_of(ended, command, result_file, agent, setup.limits)
        except BadResult as problem:
            redact = berth.redactor.log
            raise ExperimentAborted(redact(str(problem)), redact(ended.output)) from None

    def _verified(
        self, report: Report, ended: Ended, variables: dict[str, str]
    ) -> tuple[Report, Ended]:
        if (check := self._stage.hook("verify", variables)) is None:
            return report, ended
        checks = {**report.checks, "verify": check.code == 0}
        stderr = "\n".join(filter(None, (ended.stderr, check.output)))
        return report.model_copy(update={"checks": checks}), replace(ended, stderr=stderr)
