"""What the home page says of one agent on one scenario."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from chaosstudio.data.base_models import Record


class Reason(Record):
    """One reason why something needs attention."""

    label: str
    tone: Literal["bad", "fair"]
    text: str
    path: str
    """Of the page with the evidence."""
    link: str
    """What that page is."""


class Weakness(Record):
    tool: str
    fault_type: str
    points: float


class Score(Record):
    """That of one experiment or run, as its own page gives it."""

    value: float
    path: str
    is_experiment: bool
    overridden: int = 0
    """How many of its verdicts a person gave."""
    task_success: float | None
    profiles: int
    known_profiles: int
    """How many the agent's experiments have run. More than `profiles` if it left some out."""


class AgentSummary(Record):
    system_name: str
    """Its latest."""
    at: datetime
    path: str
    """Of its latest result."""
    run: UUID | None = None
    """One of its latest runs."""
    score: Score | None = None
    trend: tuple[float, ...] = ()
    weaknesses: tuple[Weakness, ...] = ()
    reasons: tuple[Reason, ...] = ()
