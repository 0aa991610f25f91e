"""Workspaces, who belongs to them, and how people join."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.base.errors import Conflict, Forbidden, NotFound
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Invitation, Membership, Role, User, Workspace
from apps.workspaces.notices import tell
from chaosstudio.config import config
from chaosstudio.net.secrets import digest

INVITATION_LIFETIME = timedelta(days=7)
NO_INVITATION = "This invitation was used, withdrawn or has expired. Ask for a new one."


def memberships_of(user: User) -> list[Membership]:
    with scopes_disabled():
        mine = Membership.objects.filter(user=user).select_related("workspace")
        return list(mine.order_by("created_at"))


@transaction.atomic
def create_workspace(*, name: str, owner: User) -> Workspace:
    workspace = Workspace.objects.create(name=name)
    join(workspace=workspace, user=owner, role=Role.OWNER)
    return workspace


def rename_workspace(*, workspace: Workspace, name: str) -> None:
    workspace.name = name
    workspace.save(update_fields=["name"])
    audit.record("renamed", workspace)


def set_own_limits(*, workspace: Workspace, limits: dict[str, int]) -> None:
    workspace.own_limits = limits
    workspace.save(update_fields=["own_limits"])
    audit.record("limited", workspace, ", ".join(f"{k}={v}" for k, v in limits.items()))


def join(*, workspace: Workspace, user: User, role: int) -> None:
    """Add the user to the workspace. A member keeps their role, if it is the higher one."""
    with scope(workspace=workspace), audit.acting_as(user.email):
        member, _ = Membership.objects.get_or_create(
            workspace=workspace, user=user, defaults={"role": role}
        )
        Membership.objects.filter(user=user, role__lt=role).update(role=role)
        audit.record("joined", member, f"as {Role(role).label.lower()}")


@transaction.atomic
def change_role(*, member: Membership, role: Role) -> None:
    lock_workspace(member.workspace_id)
    if role != Role.OWNER:
        _require_another_owner(member)
    if role < member.role:
        _close_invitations_to(member)
    Membership.objects.filter(pk=member.pk).update(role=role)
    audit.record("changed", member, f"now {role.label.lower()}")
    if role != member.role and not _is_acting(member):
        text = f"Your role in {member.workspace} is now {role.label.lower()}."
        tell(user_ids=[member.user_id], text=text)


@transaction.atomic
def remove_member(*, member: Membership) -> None:
    lock_workspace(member.workspace_id)
    _require_another_owner(member)
    _close_invitations_to(member)
    audit.record("left" if _is_acting(member) else "removed", member)
    member.delete()
    if not _is_acting(member):
        tell(user_ids=[member.user_id], text=f"An owner removed you from {member.workspace}.")
        return
    text = f"{member} left {member.workspace}."
    if member.can_edit:
        text += " A key, link or endpoint that they knew works until it is revoked."
    tell(
        user_ids=Membership.objects.filter(role=Role.OWNER).values_list("user", flat=True),
        text=text,
    )


def _is_acting(member: Membership) -> bool:
    return audit.actor() == member.user.email


def _close_invitations_to(member: Membership) -> None:
    """Withdraw the invitations that the member may have made, and bar them from the others."""
    if member.is_owner:
        for invitation in Invitation.objects.filter(Q(created_by=member) | Q(created_by=None)):
            withdraw_invitation(invitation=invitation)
    for pk, closed_to in Invitation.objects.values_list("pk", "closed_to"):
        Invitation.objects.filter(pk=pk).update(closed_to=[*closed_to, str(member.user_id)])


def is_last_owner(member: Membership) -> bool:
    return list(Membership.objects.filter(role=Role.OWNER)) == [member]


def _require_another_owner(member: Membership) -> None:
    """The caller holds the workspace's lock."""
    if is_last_owner(member):
        raise Conflict("A workspace needs an owner. Make someone else an owner first.")


@transaction.atomic
def invite(
    *, workspace: Workspace, role: Role, note: str = "", created_by: Membership | None = None
) -> str:
    """Create an invitation and return its token. Only the token's hash is stored."""
    # Under the lock, so that a request that was let in just before a removal leaves nothing behind.
    lock_workspace(workspace.pk)
    if created_by and not Membership.objects.filter(pk=created_by.pk, role=Role.OWNER).exists():
        raise Forbidden("Only an owner can invite someone, and you no longer are one.")
    token = secrets.token_urlsafe(24)
    row = Invitation(
        workspace=workspace,
        role=role,
        note=note,
        digest=digest(token),
        expires_at=timezone.now() + INVITATION_LIFETIME,
        created_by=created_by,
    )
    row.save()
    audit.record("created", row, f"for the role {Role(role).label.lower()}")
    return token


def withdraw_invitation(*, invitation: Invitation) -> None:
    audit.record("withdrawn", invitation)
    invitation.delete()


def find_invitation(token: str) -> Invitation | None:
    with scopes_disabled():
        unexpired = Invitation.objects.filter(expires_at__gt=timezone.now())
        return unexpired.select_related("workspace").filter(digest=digest(token)).first()


def adds_nothing(invitation: Invitation, user: User) -> bool:
    """Whether the user already has the invitation's role in its workspace, or a higher one."""
    with scope(workspace=invitation.workspace):
        return Membership.objects.filter(user=user, role__gte=invitation.role).exists()


@transaction.atomic
def accept_invitation(*, token: str, user: User) -> Workspace:
    """Join the workspace, and use the invitation up. One that adds nothing stays open."""
    if invitation := find_invitation(token):
        lock_workspace(invitation.workspace_id)
        invitation = find_invitation(token)  # A removal may have closed it meanwhile.
    if invitation and adds_nothing(invitation, user):
        return invitation.workspace
    if invitation is None or str(user.pk) in invitation.closed_to or not invitation.delete()[0]:
        raise NotFound(NO_INVITATION)
    join(workspace=invitation.workspace, user=user, role=invitation.role)
    return invitation.workspace


def unconfirmed_addresses() -> set[str]:
    """The addresses of the members who cannot sign in until they confirm them."""
    if not config().variables.email_url:
        return set()
    waiting = Membership.objects.filter(user__emailaddress__verified=False)
    return set(waiting.values_list("user__email", flat=True))
