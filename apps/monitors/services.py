"""Setting a monitor up."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict
from apps.monitors.models import Monitor, Secrets
from apps.monitors.specs import MonitorSetup, MonitorSpec, cron_of
from apps.monitors.watching import catch_up, start_over
from apps.profiles.models import Profile
from apps.scenarios.models import Scenario
from apps.scenarios.services import require_in_use, stop_following_file
from apps.workspaces import audit
from chaosstudio.config import config
from chaosstudio.credentials.urls import KEY_NOT_KEPT, is_masked, masked_url
from chaosstudio.data.validation import Invalid
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.egress import EgressRefused
from chaosstudio.net.posting import new_signing_secret
from chaosstudio.net.secrets import WrongKey

MOST_MONITORS = 200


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
        start_over(monitor)
    audit.record("changed", monitor, audit.changed_fields(before, monitor.spec))
    return monitor


def _store(monitor: Monitor, setup: MonitorSetup, kept: Secrets) -> None:
    _check_addresses(setup)
    own = Profile.objects.filter(scenario=monitor.scenario_id, pk__in=setup.profiles)
    if strangers := set(setup.profiles) - set(own.values_list("pk", flat=True)):
        raise Invalid({"profiles": f"The scenario has no profile with the id {min(strangers)}."})
    agent, is_hook_given = setup.agent, "webhook_url" in setup.model_fields_set
    secrets = Secrets(
        signing_secret=kept.signing_secret,
        webhook_url=setup.webhook_url if is_hook_given else kept.webhook_url,
        agent_headers=agent.headers if agent and agent.headers is not None else kept.agent_headers,
        agent_url=_url_with_a_key(agent.url, kept) if agent else None,
    )
    names = dict.fromkeys(secrets.agent_headers, "")
    named = agent and agent.model_copy(update={"headers": names, "url": masked_url(agent.url)})
    fields = {name: getattr(setup, name) for name in MonitorSpec.model_fields}
    if monitor._state.adding or monitor.spec.schedule != setup.schedule:
        monitor.next_tick = tick_after(setup.schedule, timezone.now())
    monitor.spec, monitor.locked_secrets = (
        MonitorSpec(**fields | {"agent": named}),
        secrets.locked(),
    )
    monitor.webhook_host = origin_of(secrets.webhook_url)[1] if secrets.webhook_url else ""
    monitor.save()


def _url_with_a_key(given: str, kept: Secrets) -> str | None:
    """The agent's whole URL, if it has a key. One that comes back masked keeps the stored key."""
    if not is_masked(given):
        return given if masked_url(given) != given else None
    if given != masked_url(kept.agent_url or ""):
        raise Invalid({"agent.url": KEY_NOT_KEPT})
    return kept.agent_url


def _check_addresses(setup: MonitorSetup) -> None:
    given = {
        "webhook_url": setup.webhook_url,
        "agent.url": setup.agent.url if setup.agent else None,
    }
    for field, url in given.items():
        try:
            if url:
                config().egress.check_literal(*origin_of(url)[1:])
        except EgressRefused as refusal:
            raise Invalid({field: str(refusal)}) from None


def _check_room() -> None:
    if Monitor.objects.filter(archived=False).count() >= MOST_MONITORS:
        raise Conflict(f"A workspace can have {MOST_MONITORS} monitors. Archive some first.")


def tick_after(schedule: str | None, moment: datetime) -> datetime | None:
    return next(cron_of(schedule, moment), None) if schedule else None


@transaction.atomic
def archive_monitor(*, monitor: Monitor, archived: bool = True) -> None:
    """One that is restored makes up for no tick that it missed."""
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
