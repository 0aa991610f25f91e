"""What a search saves in the store, and gets back in order to resume."""

from pydantic import Field

from chaosstudio.data.base_models import Prose, Record, Spec
from chaosstudio.engine.search.plan import Budget, ExplorationPlan
from chaosstudio.engine.search.report import Exploration, Findings, SearchState
from chaosstudio.engine.search.search import LogEntry

MAX_ENTRIES = 200


class Checkpoint(Record):
    """All that it takes to go on with a search."""

    exploration: Exploration
    plan: ExplorationPlan
    log: tuple[LogEntry, ...]


class Resumption(Spec):
    budget: Budget | None = None
    """For the whole search, with the runs that it has made. Left out, it stays."""


class Progress(Spec):
    first: int = Field(ge=0)
    """How many entries of the log come before these."""
    entries: tuple[LogEntry, ...] = Field((), max_length=MAX_ENTRIES)
    findings: Findings
    state: SearchState = SearchState.RUNNING
    problem: Prose = ""
