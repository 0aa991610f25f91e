"""Which judge a workspace has: its own, else the installation's, else the built-in one."""

from contextlib import AbstractContextManager, nullcontext, suppress

from apps.judging.models import CachedAnswer, RunAnswers, WorkspaceJudge
from apps.runs.models import Run
from apps.workspaces import audit
from apps.workspaces.fairness import waiting_on_a_server
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.wording import storable
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import origin_of
from chaosstudio.judge.base import Judge
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.chained import ChainedJudge, RecordedModel
from chaosstudio.net.llm_judge import JudgeSpec, LlmJudge
from chaosstudio.net.secrets import WrongKey


def set_judge(*, workspace: Workspace, spec: JudgeSpec) -> None:
    """Save the workspace's judge. Given no key, it keeps the old one if the origin is the same."""
    origin = origin_of(spec.base_url)
    config().egress.check_url("url", spec.base_url)
    locked = config().vault.lock(spec.api_key.encode()) if spec.api_key else None
    before = WorkspaceJudge.objects.first()
    if spec.api_key is None and before and origin_of(before.spec.base_url) == origin:
        locked = bytes(before.locked_api_key) if before.locked_api_key else None
    fields = {"spec": spec.model_copy(update={"api_key": None}), "locked_api_key": locked}
    judge, _ = WorkspaceJudge.objects.update_or_create(workspace=workspace, defaults=fields)
    audit.record("set", judge, spec.base_url)


def remove_judge() -> None:
    for judge in WorkspaceJudge.objects.all():
        audit.record("removed", judge)
        judge.delete()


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


def open_judge(workspace: Workspace) -> AbstractContextManager[Judge]:
    """Open the workspace's judge, for one run."""
    if (spec := llm_judge_spec()) is None:
        return nullcontext(BuiltinJudge())
    return LlmJudge(spec, config().egress, workspace.limits, _StoredAnswers(workspace))


def open_judge_of(run: Run) -> AbstractContextManager[Judge]:
    """Open the run's judge. With no LLM judge, it uses any model answers that the client sent."""
    sent = RunAnswers.objects.filter(run=run).first()
    if sent is None or has_llm_judge():
        return open_judge(run.workspace)
    return ChainedJudge(lambda: nullcontext(RecordedModel(sent.answers)))


def check_judge(workspace: Workspace) -> None:
    """Ask the model a test question. Raise Undecided, with the cause, if it cannot answer."""
    if spec := llm_judge_spec():
        with (
            waiting_on_a_server(workspace.pk),
            LlmJudge(spec, config().egress, Limits(), {}) as judge,
        ):
            judge.try_out()
