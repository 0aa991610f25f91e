"""What the judge's settings and an override look like in their forms."""

import hashlib

from apps.base.forms import FormState
from apps.judging.models import WorkspaceJudge
from chaosstudio.domain.verdicts import Correction, Verdict


def judge_form() -> FormState:
    """The workspace's judge. `stored_key` changes with the key, and tells nothing about it."""
    if (judge := WorkspaceJudge.objects.first()) is None:
        return FormState()
    values = judge.spec.model_dump(include={"provider", "url", "model"}, exclude_none=True)
    if judge.locked_api_key:
        values["stored_key"] = hashlib.sha256(judge.locked_api_key).hexdigest()[:12]
    return FormState(values)


def override_form(override: Correction | Verdict | None) -> FormState:
    if override is None:
        return FormState()
    return FormState({"classification": override.classification.value, "reason": override.reason})
