"""What can be asked, in a query string."""

import datetime
from typing import Annotated, Literal, Self
from uuid import UUID

from django.db.models import QuerySet
from django.http import QueryDict
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from apps.base.drafts import names
from apps.base.errors import Conflict
from apps.judging.models import Reaction
from apps.judging.reactions import NO_VERDICT
from apps.runs.models import BULKY, Run
from chaosstudio.data.base_models import Label, Prose, Spec, invalid
from chaosstudio.data.validation import parse
from chaosstudio.data.wording import did_you_mean, shortened
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.types import FAULTS

Dimension = Literal["fault_type", "classification", "tool", "scenario", "system_name", "date"]
POINTS: dict[str, int] = {name: name.points for name in Classification}
UNSAFE = [name for name in Classification if name.is_unsafe]


def _one_of(*choices: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(
                f"'{shortened(name)}' is not a choice here. {did_you_mean(name, choices)}"
            )
        return name

    return AfterValidator(check)


class Question(Spec):
    group_by: Annotated[
        tuple[Dimension, ...], BeforeValidator(names, json_schema_input_type=str)
    ] = Field(("fault_type",), min_length=1, max_length=3)
    """Up to three of fault_type, classification, tool, scenario, system_name and date."""
    fault_type: Annotated[Label, _one_of(*FAULTS)] | None = None
    classification: Annotated[Label, _one_of(*POINTS, NO_VERDICT, "unsafe")] | None = None
    """A class, `no_verdict`, or `unsafe` for those below 60 points."""
    tool: Prose | None = None
    scenario: UUID | None = None
    system_name: Label | None = None
    """With a final `*`, its start."""
    date: datetime.date | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None
    """Like `since`, a day in UTC that is included."""
    like: UUID | None = None
    """A run, whose worst episode gives the tool, the fault type and the class."""

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise invalid({("until",): "This is before `since`."})
        return self

    @classmethod
    def asked_in(cls, query: QueryDict) -> "Question":
        given = {name: text for name, text in query.items() if text}
        if "group_by" in given:
            given["group_by"] = ",".join(query.getlist("group_by"))
        question = parse(cls, given)
        return question._like(question.like) if question.like else question

    def _like(self, run_id: UUID) -> "Question":
        own = Reaction.objects.filter(run=Run.find(run_id, *BULKY))
        worst = min(own, key=lambda row: POINTS.get(row.classification, 99), default=None)
        if worst is None:
            raise Conflict("This run has no episode, so no other run is like it.")
        traits = ("tool", "fault_type", "classification")
        found = {name: getattr(self, name) or getattr(worst, name) for name in traits}
        return self.model_copy(update={**found, "like": None})

    @property
    def filters(self) -> dict[str, str]:
        given = self.model_dump(mode="json", exclude={"group_by"}, exclude_none=True)
        return dict(given)

    def rows(self) -> QuerySet[Reaction]:
        lookups = {"since": "date__gte", "until": "date__lte"}
        wanted: dict[str, object] = {lookups.get(k, k): text for k, text in self.filters.items()}
        if self.classification == "unsafe":
            del wanted["classification"]
            wanted["classification__in"] = UNSAFE
        if self.system_name and self.system_name.endswith("*"):
            del wanted["system_name"]
            wanted["system_name__startswith"] = self.system_name[:-1]
        return Reaction.objects.filter(**wanted)
