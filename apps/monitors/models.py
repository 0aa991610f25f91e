from collections.abc import Sequence
from typing import Self
from uuid import UUID

from django.db import models
from django.utils import timezone

from apps.base.fields import PackedField
from apps.experiments.models import Experiment
from apps.monitors.specs import MonitorSpec
from apps.scenarios.models import Scenario
from apps.workspaces.models import Leased, Owned
from chaosstudio.config import config
from chaosstudio.credentials.search import secrets_in
from chaosstudio.credentials.urls import secrets_in_url
from chaosstudio.data.base_models import Record, unpack, versioned
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.monitoring import agent_in


class Secrets(Record):
    signing_secret: str
    webhook_url: str | None = None
    agent_headers: dict[str, str] = {}
    agent_url: str | None = None
    """The whole of it, if it has a key."""

    @classmethod
    def unlocked(cls, locked: bytes | memoryview) -> Self:
        return unpack(cls, config().vault.unlock(locked, "A secret of the monitor"))

    def locked(self) -> bytes:
        return config().vault.lock(versioned(self))

    @property
    def texts(self) -> list[str]:
        hook = (self.webhook_url or "").split("/", 3)[3:]
        of_agent = [*secrets_in(self.agent_headers.items()), *secrets_in_url(self.agent_url or "")]
        return [text for text in (self.signing_secret, *hook, *of_agent) if text]


class Monitor(Owned):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    spec = PackedField(MonitorSpec)
    """Its agent's headers are here by name only, and the key in its URL is masked."""
    locked_secrets = models.BinaryField()
    webhook_host = models.TextField(blank=True)
    archived = models.BooleanField(default=False)

    seen_until = models.DateTimeField(default=timezone.now)
    next_tick = models.DateTimeField(null=True, db_index=True)

    def __str__(self) -> str:
        return self.spec.name

    def get_absolute_url(self) -> str:
        return f"/monitors/{self.pk}"

    def follows(self, system_name: str) -> bool:
        return system_name.lower().startswith(self.spec.system_name.lower())

    def agent_of(self, system_name: str) -> str:
        """Return the name of a run's agent. Each agent has a baseline of its own."""
        return self.spec.system_name or agent_in(system_name)

    def new_alert(self, kind: "Alert.Kind", message: str, **fields: object) -> "Alert":
        """Store an alert of this monitor. `deliveries.send` sends it."""
        return Alert.objects.create(
            workspace_id=self.workspace_id, monitor=self, kind=kind, message=message, **fields
        )

    @property
    def secrets(self) -> Secrets:
        return Secrets.unlocked(self.locked_secrets)


class Alert(Owned):
    class Kind(models.TextChoices):
        REGRESSION = "regression"
        RECOVERY = "recovery"
        ACCEPTED = "accepted"
        CLOSED = "closed"
        FAILING = "failing"
        WORKING = "working"
        BUDGET_SPENT = "budget_spent", "Budget spent"
        BUDGET_RESTORED = "budget_restored", "Budget restored"
        TEST = "test"

    monitor = models.ForeignKey(Monitor, on_delete=models.CASCADE, related_name="+")
    kind = models.CharField(max_length=20, choices=Kind)
    agent = models.CharField(max_length=200, blank=True)
    message = models.TextField()
    began_at = models.DateTimeField(default=timezone.now)
    """When the first result that shows the change came in."""
    measure = models.CharField(max_length=20, blank=True)
    before = models.FloatField(null=True)
    after = models.FloatField(null=True)
    system_name = models.CharField(max_length=200, blank=True)
    link = models.TextField(blank=True)
    """The path of the latest of those results."""


class Delivery(Leased):
    """An alert on its way to one e-mail address or to the webhook."""

    class Status(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        FAILED = "failed"

    alert = models.ForeignKey(Alert, on_delete=models.CASCADE, related_name="+")
    channel = models.CharField(max_length=10)
    address = models.CharField(max_length=200, blank=True)
    """Of an e-mail."""
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING, db_index=True)
    due_at = models.DateTimeField(default=timezone.now)
    problem = models.TextField(blank=True)


class Round(Leased):
    """One experiment that the studio runs against the monitor's agent."""

    monitor = models.ForeignKey(Monitor, on_delete=models.CASCADE, related_name="+")
    tick = models.DateTimeField(null=True)
    """Null for "Run now"."""
    experiment = models.ForeignKey(Experiment, models.SET_NULL, null=True, related_name="+")
    is_running = models.BooleanField(default=True, db_index=True)
    problem = models.TextField(blank=True)
    was_interrupted = models.BooleanField(default=False)
    """The studio itself stopped or had an outage, so the round says nothing about the agent."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["monitor", "tick"], name="one_round_per_tick"),
            models.UniqueConstraint(
                fields=["monitor"], condition=models.Q(is_running=True), name="one_round_at_a_time"
            ),
        ]

    @classmethod
    def last_problems(cls, monitors: Sequence[Monitor]) -> dict[UUID, str]:
        """Return the problem, if any, of each monitor's last round that shows whether it works."""
        ended = cls.objects.filter(monitor=models.OuterRef("pk"), is_running=False)
        ended = ended.exclude(was_interrupted=True, problem="")
        told = ended.exclude(experiment__status=ExperimentStatus.CANCELLED).order_by("-created_at")
        rows = Monitor.objects.filter(pk__in=[monitor.pk for monitor in monitors])
        last = rows.values_list("pk", models.Subquery(told.values("problem")[:1]))
        return {pk: problem for pk, problem in last if problem}
