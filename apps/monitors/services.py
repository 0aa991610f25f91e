"""Setting a monitor up."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict
from apps.monitors.alerting import catch_up, restart_monitor
from apps.monitors.budgets import check_budget
from apps.monitors.models import Monitor, Secrets
from apps.monitors.specs import AgentAddress, MonitorSetup, MonitorSpec, cron_of
from apps.profiles.models import Profile
from apps.scenarios.models import Scenario
from apps.scenarios.services import require_in_use, stop_following_file
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.credentials.urls import KEY_NOT_KEPT, is_masked, masked_url
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.posting import new_signing_secret
from chaosstudio.net.secrets import WrongKey

MAX_MONITORS = 200


@transaction.atomic
def create_monitor(*, scenario: Scenario, setup: MonitorSetup) -> Monitor:
    require_in_use(scenario)
    _check_room()
    stop_following_file(scenario=scenario)  # A pull request must not change what is watched.
    monitor = Monitor(workspace_id=scenario.workspace_id, scenario=scenario)
    _store(monitor, setup, Secrets(signing_secret=new_signing_secret()))
    catch_up(monitor)
    audit.record("created", monitor)
    return monitor


@transaction.atomic
def change_monitor(*, monitor: Monitor, setup: MonitorSetup) -> Monitor:
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    before, old, new = monitor.spec, monitor.spec.agent, setup.agent
    try:
        secrets = monitor.secrets
    except WrongKey:  # Saving it again is how it is mended.
        secrets = Secrets(signing_secret=new_signing_secret())
    if not (old and new and origin_of(old.url) == origin_of(new.url)):
        secrets = secrets.model_copy(update={"agent_headers": {}})
    _store(monitor, setup, secrets)
    if before.system_name != setup.system_name:
        restart_monitor(monitor)
    elif before.objectives != setup.objectives and not monitor.archived:
        check_budget(monitor)
    audit.record("changed", monitor, audit.changed_fields(before, monitor.spec))
    return monitor


def _store(monitor: Monitor, setup: MonitorSetup, kept: Secrets) -> None:
    if setup.webhook_url:
        config().egress.check_url("webhook_url", setup.webhook_url)
    own = Profile.objects.filter(scenario=monitor.scenario_id, pk__in=setup.profiles)
    if strangers := set(setup.profiles) - set(own.values_list("pk", flat=True)):
        raise Invalid({"profiles": f"The scenario has no profile with the id {min(strangers)}."})
    agent, secrets = None, kept.model_copy(update={"agent_url": None})
    if setup.agent:
        agent, secrets = split_secrets(setup.agent, kept)
    if "webhook_url" in setup.model_fields_set:
        secrets = secrets.model_copy(update={"webhook_url": setup.webhook_url})
    fields = {name: getattr(setup, name) for name in MonitorSpec.model_fields}
    if monitor._state.adding or monitor.spec.schedule != setup.schedule:
        monitor.next_tick = tick_after(setup.schedule, timezone.now())
    monitor.spec = MonitorSpec(**fields | {"agent": agent})
    monitor.locked_secrets = secrets.locked()
    monitor.webhook_host = origin_of(secrets.webhook_url)[1] if secrets.webhook_url else ""
    monitor.save()


def split_secrets(agent: AgentAddress, kept: Secrets) -> tuple[AgentAddress, Secrets]:
    """Return the address as it is shown, and `kept` with the address's headers and key in it.

    Headers that are left out, and a URL that comes back masked, stay as they are in `kept`.
    """
    config().egress.check_url("agent.url", agent.url)
    url = kept.agent_url if is_masked(agent.url) else agent.url
    if masked_url(url or "") != masked_url(agent.url):
        raise Invalid({"agent.url": KEY_NOT_KEPT})
    headers = kept.agent_headers if agent.headers is None else agent.headers
    shown = {"headers": dict.fromkeys(headers, ""), "url": masked_url(agent.url)}
    hidden = {"agent_headers": headers, "agent_url": None if url == shown["url"] else url}
    return agent.model_copy(update=shown), kept.model_copy(update=hidden)


def _check_room() -> None:
    if Monitor.objects.filter(archived=False).count() >= MAX_MONITORS:
        raise Conflict(f"A workspace can have {MAX_MONITORS} monitors. Archive some first.")


def tick_after(schedule: str | None, moment: datetime) -> datetime | None:
    return next(cron_of(schedule, moment), None) if schedule else None


@transaction.atomic
def archive_monitor(*, monitor: Monitor, archived: bool = True) -> None:
    """Archive or restore a monitor. One that is restored does not make up for missed ticks."""
    if monitor.archived == archived:
        return
    if not archived:
        _check_room()
    monitor.archived, monitor.seen_until = archived, timezone.now()
    monitor.next_tick = tick_after(monitor.spec.schedule, monitor.seen_until)
    monitor.save(update_fields=["archived", "seen_until", "next_tick"])
    if not archived:
        catch_up(monitor)
    audit.record("archived" if archived else "restored", monitor)


@transaction.atomic
def renew_secret(*, monitor: Monitor) -> Monitor:
    monitor = Monitor.objects.select_for_update().get(pk=monitor.pk)
    renewed = monitor.secrets.model_copy(update={"signing_secret": new_signing_secret()})
    monitor.locked_secrets = renewed.locked()
    monitor.save(update_fields=["locked_secrets"])
    audit.record("secret_renewed", monitor)
    return monitor
