from datetime import datetime
from typing import Annotated, ClassVar

from django.db import models
from django_scopes import ScopedManager

from apps.base.fields import PackedField
from apps.profiles.models import Profile
from apps.scenarios.models import Scenario
from apps.workspaces.models import Leased
from chaosstudio.config import config
from chaosstudio.data.base_models import Record
from chaosstudio.domain import events, pieces
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec, ToolFacts
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.assessment import Summary
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.judge.base import Attempt
from chaosstudio.judge.verifiers.checking import VerifierSet
from chaosstudio.net.secrets import WrongKey
from chaosstudio.proxy.addresses import RECEIVER, endpoint, endpoints_of
from chaosstudio.traces.steps import Trace


class Status(models.TextChoices):
    ACTIVE = "active"
    SCORING = "scoring"
    SCORED = "scored"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


class RecordedBy(models.TextChoices):
    STUDIO = "studio"
    CLIENT = "client"


class ModelUse(models.TextChoices):
    """Whether a run that is being judged may wait for the LLM judge's model."""

    NOT_YET = ""
    WAITING = "waiting"
    STOPPED = "stopped"


class LaterFacts(Record):
    """How rescoring has changed the facts about tools in a run's copy of its scenario."""

    original: dict[str, ToolFacts]
    changes: dict[int, tuple[str, ...]]
    """In words, by the revision that first had them."""
    before_change: dict[str, ToolFacts] = {}
    """The facts before the latest revision's changes, for a rescore that is stopped."""
    passed_over: dict[str, ToolFacts] = {}
    """What the stored scenario already declared when the run went by its file instead."""


JUDGED = (Status.SCORED, Status.INCONCLUSIVE, Status.FAILED)
BULKY = ("catalog", "rulebook", "trace")
"""The columns of a run that most of its readers leave out."""
NEEDS_ITS_OWNER = models.Q(recorded_by=RecordedBy.CLIENT) | models.Q(
    scenario__endpoint_id__isnull=False
)
"""The runs that end when their owner goes quiet.

One on a stable endpoint takes every caller's calls, and one that a client records cannot go on
without that client. Any other harms nobody by waiting.
"""


class Run(Leased):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    profile = models.ForeignKey(Profile, on_delete=models.CASCADE, null=True, related_name="+")
    base_run = models.ForeignKey("self", on_delete=models.SET_NULL, null=True, related_name="+")
    system_name = models.CharField(max_length=200, blank=True)
    case = models.CharField(max_length=200, blank=True, default="")
    seed = models.BigIntegerField()
    status = models.CharField(max_length=20, choices=Status, default=Status.ACTIVE, db_index=True)

    recorded_by = models.CharField(max_length=10, choices=RecordedBy, default=RecordedBy.STUDIO)

    scenario_spec = PackedField(ScenarioSpec)
    profile_spec = PackedField(ProfileSpec, null=True)
    faults_digest = models.CharField(max_length=16, blank=True)
    """Equal for runs with the same injections, whatever their profile was called."""
    catalog = PackedField(Catalog)
    rulebook = PackedField(VerifierSet)

    locked_token = models.BinaryField(null=True)
    idempotency_digest = models.CharField(max_length=64, blank=True)
    request_digest = models.CharField(max_length=64, blank=True)
    expires_at = models.DateTimeField()
    kept_until = models.DateTimeField(null=True)
    """From then on, its owner counts as gone. Each sign of life moves it. None if never."""
    ended_at = models.DateTimeField(null=True)
    sealed_count = models.IntegerField(null=True)
    """The final number of calls, once every entry before the seal has been stored."""
    uploaded_bytes = models.BigIntegerField(default=0)
    record_lost = models.BooleanField(default=False)

    report = PackedField(Report, null=True)
    """Without its trace."""
    trace = PackedField(Trace, null=True)
    report_digest = models.CharField(max_length=64, blank=True)

    summary = PackedField(Summary, null=True)
    score = models.FloatField(null=True)
    quality = models.CharField(max_length=10, blank=True)
    solved = models.BooleanField(null=True)
    recovered = models.BooleanField(null=True)
    """These three follow from the summary, for reading many runs at once."""
    judged_at = models.DateTimeField(null=True)
    """For the first time."""
    revision = models.PositiveIntegerField(default=0)
    """How often the run has been judged."""
    keeps_verdicts = models.BooleanField(default=False)
    """Whether the next scoring only takes up an override."""
    model_use = models.CharField(max_length=10, choices=ModelUse, blank=True, default="")
    judge_attempt = PackedField(Attempt, null=True)
    later_facts = PackedField(LaterFacts, null=True)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "-created_at"]),
            models.Index(fields=["workspace", "status"]),
            models.Index(fields=["scenario", "-judged_at"]),
            models.Index(fields=["profile", "workspace", "-created_at"]),
            models.Index(
                fields=["ended_at"],
                condition=models.Q(sealed_count=None, record_lost=False),
                name="unsealed_runs",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "idempotency_digest"],
                condition=~models.Q(idempotency_digest=""),
                name="one_run_per_idempotency_key",
            )
        ]

    def get_absolute_url(self) -> str:
        return f"/chaos-studio?chaosRunId={self.pk}"

    @property
    def title(self) -> str:
        return self.profile_spec.name if self.profile_spec else "Base run"

    @property
    def injections(self) -> tuple[Injection, ...]:
        return self.profile_spec.injections if self.profile_spec else ()

    @property
    def status_reason(self) -> str | None:
        if self.status == Status.EXPIRED and self.ended_at and self.ended_at < self.expires_at:
            return (
                "Whoever started the run went quiet (CHAOSSTUDIO_MAX_QUIET_SECONDS). "
                "To leave one alone for longer, start it with a life (`life_s`)."
            )
        if self.status == Status.EXPIRED:
            return (
                "The run was not completed within its life "
                "(`life_s`, or else CHAOSSTUDIO_MAX_RUN_SECONDS)."
            )
        if self.status == Status.ACTIVE and self.locked_token and not self.readable_token:
            return (
                "Its URLs cannot be decrypted. Add the key that it was started under to "
                "CHAOSSTUDIO_ENCRYPTION_KEYS, or cancel it and start another."
            )
        if self.status == Status.CANCELLED:
            return "The run was cancelled."
        return self.summary.reason if self.summary else None

    @property
    def waits_for_model(self) -> bool:
        return self.status == Status.SCORING and self.model_use == ModelUse.WAITING

    @property
    def token(self) -> str | None:
        locked = self.locked_token
        return config().vault.unlock(locked, "The run's token").decode() if locked else None

    @property
    def readable_token(self) -> str | None:
        """Like `token`, but None if its encryption key is lost."""
        try:
            return self.token
        except WrongKey:
            return None

    @property
    def expires_if_quiet_at(self) -> datetime | None:
        """When the run expires unless its owner is heard from. None if silence does not end it."""
        if self.status != Status.ACTIVE or (self.kept_until or self.expires_at) >= self.expires_at:
            return None
        return self.kept_until if Run.objects.filter(NEEDS_ITS_OWNER, pk=self.pk).exists() else None

    @property
    def stand_ins(self) -> dict[str, str]:
        """For each target that is not live in this run, what it is instead."""
        return {
            target.name: "mocked" if target.is_mock else "replayed from the base run"
            for target in self.scenario_spec.targets
            if target.is_mock or (target.is_replayed and self.profile_spec)
        }

    def endpoints(self) -> dict[str, str]:
        """Empty once the run has ended. Only for those who may write."""
        targets = self.scenario_spec.targets
        return endpoints_of(targets, config().variables.proxy_url, self.readable_token)

    def otlp_endpoint(self) -> str | None:
        token = self.readable_token
        return token and endpoint(config().variables.proxy_url, token, RECEIVER)


SlimRun = Annotated[Run, lambda request, pk: Run.find(pk, *BULKY)]
RunWithoutTrace = Annotated[Run, lambda request, pk: Run.find(pk, "trace")]


class Event(models.Model):
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    seq = models.IntegerField()
    tool = models.TextField()
    ended = models.BooleanField()
    matched = models.TextField(blank=True)
    fired = models.TextField(blank=True)
    """Like `matched`, the numbers of injections with commas between, for counting in SQL."""
    follow_up_key = models.CharField(max_length=64, null=True)  # noqa: DJ001 - most rows omit it
    """Of a deferred call, so that a follow-up note can update `fired` and `seen_elsewhere`."""
    seen_elsewhere = models.BooleanField(null=True)
    """True if the events of another target count in its place."""
    start = PackedField(events.CallStart)
    outcome = PackedField(events.Outcome, null=True)

    objects: ClassVar[models.Manager["Event"]] = ScopedManager(workspace="run__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="one_event_per_seq")]

    def __str__(self) -> str:
        return f"{self.run_id} #{self.seq}"


class Piece(models.Model):
    """A part of the run's requests to a model, which is stored once however many hold it."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=pieces.DIGEST_LENGTH)
    piece = PackedField(pieces.Piece)

    objects: ClassVar[models.Manager["Piece"]] = ScopedManager(workspace="run__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "digest"], name="one_piece")]

    def __str__(self) -> str:
        return f"{self.run_id} {self.digest}"


class Note(models.Model):
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=64)
    digest = models.CharField(max_length=64)
    note = PackedField(events.Note)

    objects: ClassVar[models.Manager["Note"]] = ScopedManager(workspace="run__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key", "digest"], name="one_note")]

    def __str__(self) -> str:
        return f"{self.run_id} {self.key}"
