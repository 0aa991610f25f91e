"""Signing in by link, choosing a workspace, and the settings for members and keys."""

import re
from datetime import timedelta
from typing import Annotated

from allauth.account import urls as allauth_urls
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.urls import include, path
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET
from pydantic import BeforeValidator, Field

from apps.base.forms import FormState
from apps.base.rendering import failure_page, render
from apps.operations.offboarding import access_of, change_access, leave_workspace
from apps.workspaces import keys, members
from apps.workspaces.accounts import INVITATION_KEY, may_create_a_workspace
from apps.workspaces.editing import saving
from apps.workspaces.models import ApiKey, Invitation, Membership, Role, User, Workspace
from apps.workspaces.operator import use_sign_in_link
from apps.workspaces.pages import (
    SIGNED_OUT,
    WANTED_PAGE_COOKIE,
    WORKSPACE_KEY,
    MemberRequest,
    page,
    with_failure_page,
)
from chaosstudio.config import config
from chaosstudio.data.base_models import Label, Name, Spec, parse
from chaosstudio.data.wording import counted

KEY_ACCESS = [("true", "Read and write"), ("false", "Read only")]
KEY_LIFETIMES = [(30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), ("", "Never")]


class NameInput(Spec):
    name: Name


class RoleInput(Spec):
    role: Annotated[Role, BeforeValidator(int)]
    note: Label = ""


class KeyInput(NameInput):
    can_write: bool = True
    days: int | None = Field(None, ge=1, le=3650)


@require_GET
def sign_in_by_link(request: HttpRequest, token: str) -> HttpResponse:
    if user := use_sign_in_link(token):
        login(request, user)
    elif not (isinstance(request.user, User) and request.user.is_operator):
        message = "This link was used, or has expired. `chaosstudio sign-in` prints a new one."
        return failure_page(request, 404, message)
    wanted = request.COOKIES.get(WANTED_PAGE_COOKIE, "")
    response = redirect(
        wanted if wanted[:1] == "/" and url_has_allowed_host_and_scheme(wanted, None) else "home"
    )
    response.delete_cookie(WANTED_PAGE_COOKIE)
    return response


@require_GET
def form_token(request: HttpRequest) -> HttpResponse:
    """Give the token that a form needs now. `studio.js` asks before it sends unsaved work."""
    if not request.user.is_authenticated:
        return HttpResponse(SIGNED_OUT, "text/plain", 401)
    return HttpResponse(get_token(request), "text/plain")


def invitation(request: HttpRequest, token: str) -> HttpResponseBase:
    def accept() -> HttpResponse:
        assert isinstance(request.user, User)
        workspace = members.accept_invitation(token=token, user=request.user)
        request.session[WORKSPACE_KEY] = str(workspace.pk)
        messages.success(request, f"You have joined {workspace}.")
        return redirect("home")

    if request.method == "POST" and request.user.is_authenticated:
        return with_failure_page(request, accept)
    request.session.pop(INVITATION_KEY, None)
    offer = members.find_invitation(token)
    if offer is None or str(request.user.pk) in offer.closed_to:
        return failure_page(request, 404, members.NO_INVITATION)
    if not request.user.is_authenticated:
        request.session[INVITATION_KEY] = token
    is_member = isinstance(request.user, User) and members.adds_nothing(offer, request.user)
    return render(request, "workspaces/invitation.html", offer=offer, is_member=is_member)


@login_required
def new_workspace(request: MemberRequest) -> HttpResponse:
    form = FormState.posted(request)
    if not may_create_a_workspace(request.user):
        return render(request, "workspaces/new.html", status=403, is_closed=True)
    if request.method == "POST":
        with form.catch_errors():
            name = parse(NameInput, form.filled("name")).name
            workspace = members.create_workspace(name=name, owner=request.user)
            request.session[WORKSPACE_KEY] = str(workspace.pk)
            return redirect("home")
    return render(request, "workspaces/new.html", form=form)


@page("workspaces/switch", "switch_workspace", view=None, change=Role.VIEWER)
def switch_workspace(request: MemberRequest) -> HttpResponse:
    """Go home. `page` has already switched to the workspace that the form names."""
    return redirect("home")


@page("settings/members", "members", change=Role.OWNER)
def member_list(request: MemberRequest) -> HttpResponse:
    form, link = FormState.posted(request), None
    if request.method == "POST":
        with form.catch_errors():
            given = parse(RoleInput, form.filled("role", "note"))
            token = members.invite(
                workspace=request.workspace,
                role=given.role,
                note=given.note,
                created_by=request.member,
            )
            form, link = FormState(), f"{config().variables.public_url}/invitations/{token}"
    return _members_page(request, form, link)


def _members_page(
    request: MemberRequest, form: FormState, link: str | None, renaming: FormState | None = None
) -> HttpResponse:
    form.values.setdefault("role", str(Role.EDITOR.value))
    everyone = Membership.objects.select_related("user").order_by("-role", "user__email")
    return render(
        request,
        "workspaces/members.html",
        status=(renaming or form).status,
        form=form,
        renaming=renaming or _name_form(request.workspace).versioned(),
        link=link,
        roles=Role.choices,
        unconfirmed=members.unconfirmed_addresses(),
        members=[(one, _role_form(one).versioned()) for one in everyone],
        invitations=Invitation.objects.filter(expires_at__gt=timezone.now()).order_by("created_at"),
    )


def _name_form(workspace: Workspace) -> FormState:
    return FormState({"name": workspace.name})


def _role_form(member: Membership) -> FormState:
    return FormState({"role": str(member.role)})


@page("settings/name", "rename_workspace", view=None, change=Role.OWNER)
def rename(request: MemberRequest) -> HttpResponse:
    form = FormState.posted(request)
    with form.catch_errors():
        name = parse(NameInput, form.filled("name")).name
        with saving(form, request.workspace, _name_form):
            members.rename_workspace(workspace=request.workspace, name=name)
        return redirect("members")
    return _members_page(request, FormState(), None, renaming=form)


@page("settings/members/<uuid:pk>", "member", view=None, change=Role.OWNER)
def change_member(request: MemberRequest, member: Membership) -> HttpResponse:
    """Remove a member or change their role. With `review`, first offer what could be revoked."""
    form = FormState.posted(request)
    with form.catch_errors():
        is_removal = form.get("action") == "remove"
        role = None if is_removal else parse(RoleInput, form.filled("role")).role
        if form.get("review") and ((groups := access_of(member, role)) or role is None):
            return render(
                request,
                "workspaces/offboarding.html",
                form=form,
                member=member,
                role=role,
                groups=groups,
            )
        with saving(form, member, _role_form):
            count = change_access(
                member=member, new_role=role, revoked=request.POST.getlist("revoke")
            )
        change = f"now has the role {role.label.lower()}" if role else "is no longer a member"
        revoked = f" Revoked: {counted(count, 'item')}." if count else ""
        messages.success(request, f"{member.user} {change}.{revoked}")
    for problem in form.errors.values():
        messages.error(request, problem)
    return redirect("members")


@page("settings/leave", "leave", change=Role.VIEWER)
def leave(request: MemberRequest) -> HttpResponse:
    form = FormState.posted(request)
    if form.get("action") == "leave":
        with form.catch_errors():
            leave_workspace(member=request.member)
            messages.success(request, f"You have left {request.workspace}.")
            return redirect("home")
    is_last_owner = members.is_last_owner(request.member)
    return render(request, "workspaces/leave.html", form=form, is_last_owner=is_last_owner)


@page("settings/invitations/<uuid:pk>/withdraw", "withdraw", view=None, change=Role.OWNER)
def withdraw_invitation(request: MemberRequest, invitation: Invitation) -> HttpResponse:
    members.withdraw_invitation(invitation=invitation)
    return redirect("members")


@page("settings/keys", "keys", view=Role.OWNER, change=Role.OWNER)
def key_list(request: MemberRequest) -> HttpResponse:
    form, key = FormState.posted(request), None
    if request.method == "POST":
        with form.catch_errors():
            new = parse(KeyInput, form.filled("name", "can_write", "days"))
            key = keys.create_api_key(
                workspace=request.workspace,
                name=new.name,
                can_write=new.can_write,
                created_by=request.user,
                life=timedelta(days=new.days) if new.days else None,
            )
            form = FormState()
    form.values.setdefault("days", "90")
    return render(
        request,
        "workspaces/keys.html",
        form=form,
        new_key=key,
        access=KEY_ACCESS,
        lives=KEY_LIFETIMES,
        keys=ApiKey.objects.order_by("-created_at"),
    )


@page("settings/keys/<uuid:pk>/revoke", "revoke_key", view=None, change=Role.OWNER)
def revoke_key(request: MemberRequest, key: ApiKey) -> HttpResponse:
    keys.revoke_api_key(key=key)
    messages.success(request, f"The key '{key}' no longer works.")
    return redirect("keys")


# Of django-allauth, the studio uses only passwords and the confirmation of an address.
_account_routes = [
    route
    for route in allauth_urls.urlpatterns
    if route.name != "account_email" and not re.search("code|reauthenticate", route.name)
]

urlpatterns = [
    path("accounts/", include(_account_routes)),
    path("sign-in/<str:token>", sign_in_by_link),
    path("form-token", form_token, name="form_token"),
    path("invitations/<str:token>", invitation, name="invitation"),
    path("workspaces/new", new_workspace, name="new_workspace"),
]
