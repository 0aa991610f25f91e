"""Removing or demoting a member, and revoking the keys, links and URLs that they knew."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from uuid import UUID

from django.db import transaction

from apps.comparison.sharing import revoke_link, unexpired_links
from apps.monitors.models import Monitor
from apps.runs.models import BULKY, RecordedBy, Run, Status
from apps.runs.services import end_run
from apps.scenarios.endpoints import revoke_endpoint
from apps.scenarios.models import Scenario
from apps.workspaces import audit, members
from apps.workspaces.keys import revoke_api_key
from apps.workspaces.models import ApiKey, Membership, Role, User


@dataclass(frozen=True)
class Access:
    """Something that keeps working for whoever knows it, member or not."""

    id: UUID
    name: str
    revoke: Callable[[], None]
    is_known: bool
    """Whether the member made it, or their role let them see it."""
    note: str = ""
    made_at: datetime | None = None


@dataclass(frozen=True)
class AccessGroup:
    title: str
    hint: str
    items: list[Access]


def access_of(member: Membership, new_role: Role | None) -> list[AccessGroup]:
    """What the member may know and should lose in the new role. A role of None is removal."""
    if new_role is not None and new_role >= member.role:
        return []
    hint = "Ticked are those that they made. Tick any other that they were given."
    groups = [AccessGroup("API keys", hint, list(_keys(member)))]
    if new_role is None or new_role < Role.EDITOR:
        seen = "Editors and owners can copy every one."
        groups += [
            AccessGroup("Read-only links", seen, list(_links(member))),
            AccessGroup(
                "Stable endpoints",
                f"{seen} An agent that uses one loses its tools, until it is given a new one.",
                list(_endpoints(member)),
            ),
            AccessGroup(
                "Active runs",
                "Their URLs reach your targets with your headers. Those ticked are cancelled.",
                list(_runs(member)),
            ),
        ]
    if new_role is None:
        hint = "Their address is taken off these monitors."
        groups.append(AccessGroup("Alerts by e-mail", hint, list(_alerts(member.user))))
    return [group for group in groups if group.items]


@transaction.atomic
def change_access(*, member: Membership, new_role: Role | None, revoked: Collection[str]) -> int:
    """Remove the member or change their role, revoke what has these ids, and say how many."""
    offered = (item for group in access_of(member, new_role) for item in group.items)
    chosen = [item for item in offered if str(item.id) in revoked]
    if new_role is None:
        members.remove_member(member=member)
    else:
        members.change_role(member=member, role=new_role)
    for item in chosen:
        item.revoke()
    return len(chosen)


@transaction.atomic
def leave_workspace(*, member: Membership) -> None:
    """End the membership, and the alerts that went to the member's address."""
    members.remove_member(member=member)
    for alert in list(_alerts(member.user)):
        alert.revoke()


def _keys(member: Membership) -> Iterator[Access]:
    for key in ApiKey.objects.select_related("created_by").order_by("-created_at"):
        if key.state == "active":
            revoke, is_theirs = partial(revoke_api_key, key=key), key.created_by == member.user
            maker = f", by {key.created_by}" if key.created_by else ""
            yield Access(key.pk, key.name, revoke, is_theirs, f"{key.hint}…{maker}", key.created_at)


def _links(member: Membership) -> Iterator[Access]:
    for link in unexpired_links().order_by("-created_at"):
        name, revoke = f"To the run {str(link.run_id)[:8]}", partial(revoke_link, link=link)
        yield Access(link.pk, name, revoke, member.can_edit, made_at=link.created_at)


def _endpoints(member: Membership) -> Iterator[Access]:
    for scenario in Scenario.objects.exclude(endpoint_id=None).only("name", "workspace"):
        revoke = partial(revoke_endpoint, scenario=scenario)
        yield Access(scenario.pk, scenario.name, revoke, member.can_edit)


def _runs(member: Membership) -> Iterator[Access]:
    active = Run.objects.filter(status=Status.ACTIVE, recorded_by=RecordedBy.STUDIO)
    for run in active.defer(*BULKY).order_by("-created_at"):
        cancel, scenario = partial(_cancel, run), run.scenario_spec.name
        yield Access(run.pk, run.title, cancel, member.can_edit, scenario, run.created_at)


def _cancel(run: Run) -> None:
    if end_run(run.pk, Status.CANCELLED):
        audit.record("cancelled", run)


def _alerts(user: User) -> Iterator[Access]:
    for monitor in Monitor.objects.order_by("created_at"):
        if user.email.lower() in map(str.lower, monitor.spec.emails):
            yield Access(monitor.pk, str(monitor), partial(_stop_alerts, monitor.pk, user), True)


def _stop_alerts(monitor_id: UUID, user: User) -> None:
    monitor = Monitor.objects.select_for_update().get(pk=monitor_id)
    others = tuple(to for to in monitor.spec.emails if to.lower() != user.email.lower())
    monitor.spec = monitor.spec.model_copy(update={"emails": others})
    monitor.save(update_fields=["spec"])
    audit.record("changed", monitor, "emails")
