"""Between a monitor and its form."""

from apps.base.forms import FormState, headers_in, names
from apps.monitors.models import Monitor
from apps.monitors.specs import MonitorSetup, MonitorSpec, Objectives
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.scenario import origin_of

PROFILE = "profile:"


def form_of(spec: MonitorSpec, scenario: object) -> FormState:
    fields = {
        "scenario": scenario,
        **spec.model_dump(include={"name", "system_name", "least_drop", "schedule", "trials"}),
        **{f"objectives.{name}": value for name, value in vars(spec.objectives).items()},
        "agent.url": spec.agent and spec.agent.url,
        "agent.timeout_s": spec.agent and spec.agent.timeout_s,
        **{f"{PROFILE}{pk}": "on" for pk in spec.profiles},
        "emails": ", ".join(spec.emails),
    }
    return FormState({name: _typed(value) for name, value in fields.items() if value is not None})


def form_of_saved(monitor: Monitor) -> FormState:
    form = form_of(monitor.spec, monitor.scenario_id)
    return FormState(form.values | {"webhook_host": monitor.webhook_host})


def _typed(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def setup_of(form: FormState) -> MonitorSetup:
    data: dict[str, Json] = {
        **form.filled("name", "system_name", "least_drop", "schedule", "trials", "webhook_url"),
        "objectives": _part(form, "objectives", *Objectives.model_fields),
        "emails": names(form.get("emails").replace(";", ",")),
        "profiles": [key.removeprefix(PROFILE) for key in form.values if key.startswith(PROFILE)],
    }
    if form.get("remove_webhook"):
        data.setdefault("webhook_url", None)
    if form.get("agent.url"):
        headers = headers_in(form.get("agent.headers"), "agent.headers")
        replaced = headers if headers or form.get("remove_headers") else None
        data["agent"] = {**_part(form, "agent", "url", "timeout_s"), "headers": replaced}
    return parse(MonitorSetup, data)


def require_headers_kept(monitor: Monitor, setup: MonitorSetup) -> None:
    """Refuse a save that would delete the stored headers unasked, as a new origin does."""
    old, new = monitor.spec.agent, setup.agent
    is_left_blank = old and old.headers and new and new.headers is None
    if old and new and is_left_blank and origin_of(old.url) != origin_of(new.url):
        message = (
            "Stored headers are not sent to another host or port. Type them again, or remove them."
        )
        raise Invalid({"agent.headers": message})


def _part(form: FormState, part: str, *fields: str) -> dict[str, str]:
    return {name: text for name in fields if (text := form.get(f"{part}.{name}"))}
