"""Which judge a workspace has: its own, else the installation's, else the built-in one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

from django.db.models import QuerySet

from apps.judging.models import CachedAnswer, RunAnswers, WorkspaceJudge
from apps.runs.models import Run
from apps.workspaces.fairness import waiting_on_a_server
from apps.workspaces.jobs import LeasedRow, LeaseLost
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.wording import storable
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.spending import Meter
from chaosstudio.judge.base import Attempt, Judge, JudgeUnavailable
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.chained import ChainedJudge, RecordedModel
from chaosstudio.net.llm_judge import JudgeSpec, LlmJudge, Watch
from chaosstudio.net.secrets import WrongKey

JUDGE_CHANGED = "The workspace's judge was changed meanwhile."


def llm_judge_spec() -> JudgeSpec | None:
    if (own := WorkspaceJudge.objects.first()) is None:
        return config().judge
    locked, what = own.locked_api_key, "The API key of the workspace's judge"
    key = config().vault.unlock(locked, what).decode() if locked else None
    return own.spec.model_copy(update={"api_key": key})


def has_llm_judge() -> bool:
    return config().judge is not None or WorkspaceJudge.objects.exists()


def judge_keys() -> list[str]:
    """The judges' API keys, to redact: an agent often has the same key, and may leak it."""
    specs = [config().judge]
    with suppress(WrongKey):  # Judging reports it, and the run must still end.
        specs.append(llm_judge_spec())
    return [spec.api_key for spec in specs if spec and spec.api_key]


class _StoredAnswers:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def get(self, key: str) -> str | None:
        found = CachedAnswer.objects.filter(key=key).first()
        return bytes(found.answer).decode() if found else None

    def __setitem__(self, key: str, answer: str) -> None:
        row = CachedAnswer(workspace=self._workspace, key=key, answer=storable(answer).encode())
        CachedAnswer.objects.bulk_create([row], ignore_conflicts=True)


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def paid_from(meter: Meter | None) -> Iterator[None]:
    """Hold each judge that the block opens to the caps of a command or a search."""
    token = _meter.set(meter)
    try:
        yield
    finally:
        _meter.reset(token)


def open_judge(workspace: Workspace, watch: Watch | None = None) -> AbstractContextManager[Judge]:
    """Open the workspace's judge, for one run. Once that judge is changed, it is unavailable."""
    if (spec := llm_judge_spec()) is None:
        return nullcontext(BuiltinJudge())

    def watch_for_a_change(attempt: Attempt) -> None:
        if watch:
            watch(attempt)
        if llm_judge_spec() != spec:
            raise JudgeUnavailable(JUDGE_CHANGED)

    answers = _StoredAnswers(workspace)
    return LlmJudge(
        spec, config().egress, workspace.limits, answers, watch_for_a_change, _meter.get()
    )


def watching(held: QuerySet[LeasedRow], show: Callable[[Attempt], object]) -> Watch:
    """Return a watch that shows each attempt once, and ends it when the job's lease is lost."""
    shown: Attempt | None = None

    def watch(attempt: Attempt) -> None:
        nonlocal shown
        if not held.exists():
            raise LeaseLost
        if attempt != shown:
            show(shown := attempt)

    return watch


def why_stopped(attempt: Attempt | None) -> str:
    """Say that a person stopped the wait for the model, and how it stood."""
    if attempt is None:
        return "The wait for the judge was stopped."
    before = f" Attempt {attempt.number - 1} failed. {attempt.last_problem}"
    stopped = f"The wait for the judge {attempt.judge} was stopped at attempt {attempt.number}."
    return stopped + before if attempt.last_problem else stopped


def open_judge_of(run: Run, watch: Watch) -> AbstractContextManager[Judge]:
    """Open the run's judge. With no LLM judge, it uses any model answers that the client sent."""
    sent = RunAnswers.objects.filter(run=run).first()
    if sent is None or has_llm_judge():
        return open_judge(run.workspace, watch)
    return ChainedJudge(lambda: nullcontext(RecordedModel(sent.answers)))


def check_judge(workspace: Workspace) -> None:
    """Ask the model a test question. Raise Undecided, with the cause, if it cannot answer."""
    if spec := llm_judge_spec():
        with (
            waiting_on_a_server(workspace.pk),
            LlmJudge(spec, config().egress, Limits(), {}) as judge,
        ):
            judge.try_out()
