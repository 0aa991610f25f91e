"""The tags and filters that every template has."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from statistics import fmean
from typing import Any

from django import template
from django.forms import BoundField
from django.forms.utils import flatatt
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import mark_safe

from apps.base.forms import Control, FormState
from apps.base.navigation import SECTIONS, current_tab
from chaosstudio.config import config
from chaosstudio.data import wording
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.metrics import Metrics
from chaosstudio.judge.scoring import FaultScore, score_of, tone_of
from chaosstudio.protocols import PROTOCOLS

register = template.Library()

KIND_LABELS = {kind: protocol.label for kind, protocol in PROTOCOLS.items()}
_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "arrr": ("Recovery ratio", "{:.0%}".format),
    "mtgd_ms": ("Time to graceful degradation", wording.duration),
    "psrr": ("Damaged data rejected", "{:.0%}".format),
    "tifm": ("Token inflation", "{:.2f}\u00d7".format),
    "ccr": ("Cascade containment", "{:.0%}".format),
}


@register.inclusion_tag("parts/control.html")
def field(
    form: FormState, name: str, label: str, prefix: str = "", focus: str = "", **options: Any
) -> dict[str, Control]:
    """A form's input. It takes the keyboard's focus if `focus` equals its row's `prefix`."""
    options.setdefault("autofocus", bool(focus) and focus == prefix)
    name = prefix + name
    value, error = form.values.get(name, ""), form.errors.get(name, "")
    return {"control": Control(name, label, value=value, error=error, **options)}


@register.inclusion_tag("parts/control.html")
def account_field(bound: BoundField) -> dict[str, Control]:
    """An input of one of allauth's forms."""
    widget = bound.field.widget
    control = Control(bound.html_name, str(bound.label).capitalize(), widget.input_type)
    control.value, control.error = bound.value() or "", " ".join(map(str, bound.errors))
    control.required = bound.field.required
    control.autocomplete = widget.attrs.get("autocomplete", "")
    control.hint = "At least 8 characters." if bound.name == "password1" else ""
    return {"control": control}


@register.simple_tag(takes_context=True)
def navigation(context: template.Context) -> dict[str, object]:
    """The sections, with the page's own section and tab."""
    tab = current_tab(context["request"])
    section = next((name for name, tabs in SECTIONS.items() if tab in tabs), "")
    return {"sections": SECTIONS, "section": section, "tabs": SECTIONS.get(section), "tab": tab}


@register.simple_tag(takes_context=True)
def nav(context: template.Context, label: str, route: str) -> str:
    """A link that is marked on the page that it leads to."""
    url = reverse(route)
    is_current = context["request"].path.startswith(url)
    return format_html(
        '<a href="{}"{}>{}</a>', url, flatatt({"aria-current": is_current and "true"}), label
    )


@register.simple_tag(takes_context=True)
def page_url(context: template.Context, parameter: str, number: int) -> str:
    """This page's query, with one of its lists turned to another page."""
    query = context["request"].GET.copy()
    query.pop("event", None)
    query[parameter or "page"] = number
    return f"?{query.urlencode()}"


@register.simple_tag(takes_context=True)
def guard(context: template.Context) -> str:
    """A form's hidden inputs: the CSRF token, and its workspace, since tabs may differ in that."""
    request = context["request"]
    member = getattr(request, "member", None)
    return format_html(
        '<input type="hidden" name="csrfmiddlewaretoken" value="{}">'
        '<input type="hidden" name="workspace" value="{}">',
        get_token(request),
        member.workspace_id if member else "",
    )


@register.simple_tag
def copy(text: object, what: str, label: str = "Copy") -> str:
    return format_html(
        '<button type="button" class="copy" data-copy="{}" aria-label="{} {}">{}</button>',
        *(text, label, what, label),
    )


@register.filter
def points(score: float | None) -> str:
    return f"{score:.1f}".removesuffix(".0") if isinstance(score, int | float) else "\u2013"


@register.filter
def tone(score: float | None) -> str:
    return tone_of(score) if isinstance(score, int | float) else "none"


@register.filter
def tone_colour(score: float) -> str:
    """A score's colour in drawings, which look the same on paper and in either theme."""
    return {"good": "#22a561", "fair": "#dd9a14", "bad": "#e5484d"}[tone(score)]


@register.filter
def worst_first(breakdown: Mapping[str, FaultScore]) -> list[tuple[str, FaultScore]]:
    return sorted(breakdown.items(), key=lambda item: (item[1].score, -item[1].weight))


@register.filter
def arithmetic(breakdown: Mapping[str, FaultScore]) -> str:
    """The weighted mean behind a score, written out."""
    faults = [fault for _, fault in worst_first(breakdown)]
    terms = " + ".join(f"{fault.score:g} \u00d7 {fault.weight}" for fault in faults)
    return f"({terms}) / {sum(fault.weight for fault in faults)} = {points(score_of(breakdown))}"


@register.filter
def metric_rows(metrics: Metrics) -> list[tuple[str, str | None, str | None]]:
    """Each metric's name, with its value or else what it needs."""
    needs = metrics.needs
    return [
        (name, None, needs[key]) if key in needs else (name, word(getattr(metrics, key)), None)
        for key, (name, word) in _METRICS.items()
    ]


@register.filter
def money(cost: float | None) -> str:
    return wording.amount(cost) if isinstance(cost, int | float) else "\u2013"


@register.filter
def share_points(share: float | None) -> str:
    """A difference between two shares, in percentage points."""
    return points(share * 100 if isinstance(share, int | float) else None)


@register.filter
def base_task_score(conclusion: ExperimentResult) -> float | None:
    trials = conclusion.base_runs or filter(None, [conclusion.base_run])
    scores = [trial.task_score for trial in trials if trial.task_score is not None]
    return fmean(scores) if scores else None


@register.filter
def kind_label(kind: str) -> str:
    return KIND_LABELS[kind]


@register.filter
def standing_label(status: str, is_unsafe: bool) -> str:
    return ExperimentStatus(status).label(is_unsafe=is_unsafe)


@register.filter
def standing_tone(status: str, is_unsafe: bool) -> str:
    return ExperimentStatus(status).tone(is_unsafe=is_unsafe)


@register.filter
def conclusion_tone(conclusion: str) -> str:
    return {"sound": "good", "cannot_tell": "fair"}.get(conclusion, "bad")


@register.filter
def percent(share: float | None) -> str:
    return f"{share:.0%}" if isinstance(share, int | float) else "\u2013"


@register.filter
def with_code(message: str) -> str:
    """A message whose `backticks` become code."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


@register.filter
def judge_label(name: str) -> str:
    labels = {"record": "the record alone", "builtin": "the built-in judge", "user": "a person"}
    names = name.split(", ")
    return wording.listed([labels.get(one, one.replace("llm:", "the model ", 1)) for one in names])


@register.simple_tag
def classifications() -> list[Classification]:
    return list(Classification)


@register.filter
def setting(name: str) -> object:
    return getattr(config().variables, name)


@register.filter
def duration(milliseconds: float | None) -> str:
    return wording.duration(milliseconds) if isinstance(milliseconds, int | float) else "\u2013"


@register.filter
def words(name: str) -> str:
    return str(name).replace("_", " ").capitalize()


@register.filter
def fault_label(name: str) -> str:
    return FAULTS[name].label if name in FAULTS else words(name)


@register.filter
def counted(count: int, noun: str) -> str:
    return wording.counted(count or 0, noun)


@register.filter
def clip(value: Json, length: int) -> str:
    return wording.shortened(as_text(value), length)


@register.filter
def when(moment: datetime | None) -> str:
    if not moment:
        return "\u2013"
    shown = f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(timespec="seconds"), shown)
