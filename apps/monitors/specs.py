"""A monitor, as a user sets it up."""

from datetime import UTC, datetime
from typing import Annotated, Self
from uuid import UUID

from cronsim import CronSim, CronSimError
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from pydantic import AfterValidator, Field, model_validator

from chaosstudio.data.base_models import Label, Name, Spec, invalid
from chaosstudio.domain.scenario import Headers, Url
from chaosstudio.engine.experiments.plan import MAX_PROFILES, Points
from chaosstudio.monitoring.regression import MIN_DROP

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0"}


def cron_of(schedule: str, after: datetime) -> CronSim:
    return CronSim(_SHORTHANDS.get(schedule.lower(), schedule), after)


def _check_schedule(schedule: str) -> str:
    advice = "Give five cron fields in UTC, such as `0 6 * * *`, or @hourly, @daily or @weekly."
    try:
        if len(schedule.split()) > 5 or next(cron_of(schedule, datetime.now(UTC)), None) is None:
            raise ValueError(advice)
    except CronSimError as error:
        raise ValueError(f"{error}. {advice}") from None
    return schedule


def _check_address(address: str) -> str:
    try:
        validate_email(address)
        address.rpartition("@")[2].encode("idna")
    except (ValidationError, UnicodeError):
        raise ValueError(f"'{address}' is not an e-mail address.") from None
    return address


class Objectives(Spec):
    good_percent: float = Field(95, ge=1, lt=100)
    """Of the runs, those that must be neither wrong nor failed. The rest is the error budget."""
    min_score: Points | None = None
    min_arrr: float | None = Field(None, ge=0, le=1)
    window_days: int = Field(30, ge=1, le=365)


class AgentAddress(Spec):
    """Where the studio posts a run's task and endpoints."""

    read_only = frozenset({"header_names"})

    url: Url
    headers: Headers | None = Field(None, repr=False)
    """Never shown again. Left out, the stored ones stay while the origin does."""
    timeout_s: float = Field(60, gt=0, le=3600)


class MonitorSpec(Spec):
    name: Name
    system_name: Label = ""
    """Only runs whose system name starts with this are followed. Its own runs are given it."""
    objectives: Objectives = Objectives()
    least_drop: float = Field(MIN_DROP, ge=1, le=100)
    """A smaller drop sends no alert, however certain it is."""
    emails: tuple[Annotated[Name, AfterValidator(_check_address)], ...] = Field((), max_length=10)
    agent: AgentAddress | None = None
    schedule: Annotated[Name, AfterValidator(_check_schedule)] | None = None
    """Five cron fields, in UTC."""
    profiles: tuple[UUID, ...] = Field((), max_length=MAX_PROFILES)
    """Those that its own experiments play. By default, all of the scenario's."""
    trials: int = Field(3, ge=1, le=20)

    @model_validator(mode="after")
    def _check_it_can_run(self) -> Self:
        if self.schedule and not self.agent:
            raise invalid({("schedule",): "A schedule needs the agent's address."})
        return self


class MonitorSetup(MonitorSpec):
    """With the one field that is kept only encrypted."""

    webhook_url: Url | None = Field(None, repr=False)
    """Never shown again. Left out, the stored one stays, and null removes it."""
