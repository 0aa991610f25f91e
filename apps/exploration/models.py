from typing import ClassVar

from django.db import models
from django.utils import timezone
from django_scopes import ScopedManager

from apps.base.fields import PackedField
from apps.comparison.models import Document
from apps.monitors.models import Monitor, Secrets
from apps.monitors.specs import AgentAddress
from apps.scenarios.models import Scenario
from apps.workspaces.models import Leased
from chaosstudio.engine.search import report
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.report import Findings, SearchState
from chaosstudio.engine.search.search import LogEntry

RUN_BY_THE_STUDIO = models.Q(monitor__isnull=False) | models.Q(agent__isnull=False)


class Exploration(Leased):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    monitor = models.ForeignKey(Monitor, on_delete=models.CASCADE, null=True, related_name="+")
    agent = PackedField(AgentAddress, null=True)
    """The studio searches this agent, or the monitor's. With neither, a client runs the search."""
    locked_secrets = models.BinaryField(null=True)
    plan = PackedField(ExplorationPlan)
    findings = PackedField(Findings)
    state = models.CharField(max_length=10, default=SearchState.RUNNING.value, db_index=True)
    problem = models.TextField(blank=True)
    idempotency_digest = models.CharField(max_length=64, blank=True, db_index=True)
    saved_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.plan.scenario.name

    def get_absolute_url(self) -> str:
        return f"/explorations/{self.pk}"

    @property
    def is_run_by_the_studio(self) -> bool:
        return bool(self.monitor_id or self.agent)

    @property
    def agent_address(self) -> AgentAddress | None:
        monitor = self.monitor
        return monitor.spec.agent if monitor and not monitor.archived else self.agent

    @property
    def agent_secrets(self) -> Secrets:
        return Secrets.unlocked((self.monitor or self).locked_secrets or b"")

    @property
    def shown(self) -> report.Exploration:
        return report.Exploration(
            **vars(self.findings),
            id=self.pk,
            url=self.url,
            scenario=self.scenario_id,
            name=self.plan.scenario.name,
            case=self.plan.case_id,
            other_cases=len(self.plan.scenario.cases[1:]),
            system_name=self.plan.system_name,
            state=SearchState(self.state),
            problem=self.problem or None,
            budget=self.plan.budget,
            seed=self.plan.seed,
            run_by="studio" if self.is_run_by_the_studio else "client",
            created_at=self.created_at,
        )


class LogLine(models.Model):
    exploration = models.ForeignKey(
        Exploration, on_delete=models.CASCADE, related_name="+", db_index=False
    )
    number = models.PositiveIntegerField()
    entry = PackedField(LogEntry)

    objects: ClassVar[models.Manager["LogLine"]] = ScopedManager(workspace="exploration__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["exploration", "number"], name="one_line")]

    def __str__(self) -> str:
        return f"{self.exploration_id} #{self.number}"


class GapReport(Document):
    task = "exploration.report"

    exploration = models.ForeignKey(Exploration, on_delete=models.CASCADE, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["exploration", "version"], name="one_gap_report")
        ]

    @property
    def filename(self) -> str:
        return f"chaos-exploration-{self.exploration_id}.pdf"
