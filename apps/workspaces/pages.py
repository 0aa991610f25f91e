"""The decorator of every page. It requires a member, and scopes every query to a workspace."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, get_type_hints
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django_htmx.middleware import HtmxDetails
from django_scopes import scope, scopes_disabled

from apps.base.errors import JOURNAL_IS_DOWN, Forbidden, NotFound, Refused
from apps.base.rendering import failure_page
from apps.workspaces.access import find_row
from apps.workspaces.audit import acting_as
from apps.workspaces.members import memberships_of
from apps.workspaces.models import Membership, Owned, Role, User, Workspace
from apps.workspaces.notices import take_notices
from apps.workspaces.operator import LINK_LIFETIME
from chaosstudio.data.base_models import Invalid
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.secrets import WrongKey

WORKSPACE_KEY = "workspace"
WANTED_PAGE_COOKIE = f"{settings.STUDIO_COOKIE_PREFIX}next"
"""The page that asked for a sign-in. The operator's link, which cannot name it, leads there."""
SIGNED_OUT = "You are signed out."
PAGES: list[URLPattern] = []

View = Callable[..., HttpResponseBase]


class MemberRequest(HttpRequest):
    """A request from a member."""

    user: User
    htmx: HtmxDetails
    member: Membership
    memberships: Sequence[Membership]
    workspace: Workspace


def page(
    route: str | None = None,
    name: str | None = None,
    *,
    view: Role | None = Role.VIEWER,
    change: Role | None = None,
) -> Callable[[View], View]:
    """Serve a view, which only members of a workspace may open, at a route with this name.

    `view` is the lowest role for GET, and `change` for POST; None refuses that method. As in the
    API, a parameter that is annotated with a model gets the row that the route's `pk` names. The
    page then opens in that row's workspace. Any other opens in the one that `workspace` names in
    the form or the query, or else in the one that was last used.
    """

    def decorate(function: View) -> View:
        parameter, of = _row_parameter(function)

        @wraps(function)
        def wrapper(request: MemberRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return _to_sign_in(request)
            needed = {"GET": view, "HEAD": view, "POST": change}.get(request.method or "")
            if needed is None:
                return failure_page(request, 405, "This address does not take that method.")
            request.memberships = memberships_of(request.user)
            _show_notices(request)
            if not request.memberships:
                return _to_new_workspace(request)

            def enter() -> HttpResponseBase:
                _choose_workspace(request, of, arguments.get("pk"))
                _require_role(request.member, needed)
                with scope(workspace=request.workspace), acting_as(request.user.email):
                    if of:
                        pk = UUID(str(arguments.pop("pk")).strip())
                        arguments[parameter] = find_row(
                            function.__annotations__[parameter], request, pk
                        )
                    return function(request, **arguments)

            return with_failure_page(request, enter)

        if route is not None:
            PAGES.append(path(route, wrapper, name=name))
        return wrapper

    return decorate


def _row_parameter(view: View) -> tuple[str, type[Owned] | None]:
    """Return the name and the model of the parameter that takes a row, if the view has one."""
    for name, hint in get_type_hints(view).items():
        if isinstance(hint, type) and issubclass(hint, Owned):
            return name, hint
    return "", None


def with_failure_page(
    request: HttpRequest, respond: Callable[[], HttpResponseBase]
) -> HttpResponseBase:
    try:
        return respond()
    except Refused as refusal:
        return failure_page(request, refusal.status, str(refusal))
    except Invalid as invalid:
        return failure_page(request, 400, str(invalid))
    except WrongKey as error:
        return failure_page(request, 409, str(error))
    except JournalDown:
        return failure_page(request, 503, JOURNAL_IS_DOWN)


def _to_sign_in(request: MemberRequest) -> HttpResponseBase:
    if request.htmx:
        return failure_page(request, 401, SIGNED_OUT)
    if request.method != "GET":
        return redirect_to_login("/")
    response = redirect_to_login(wanted := request.get_full_path())
    response.set_cookie(WANTED_PAGE_COOKIE, wanted, LINK_LIFETIME, httponly=True, samesite="Lax")
    return response


def _show_notices(request: MemberRequest) -> None:
    if not request.htmx:
        for notice in take_notices(user=request.user):
            messages.warning(request, notice)


def _to_new_workspace(request: MemberRequest) -> HttpResponseBase:
    if request.htmx:
        return failure_page(request, 403, "You are no longer in any workspace.")
    return redirect("new_workspace")


def _choose_workspace(request: MemberRequest, of: type[Owned] | None, pk: object) -> None:
    memberships = {str(member.workspace_id): member for member in request.memberships}
    remembered = memberships.get(request.session.get(WORKSPACE_KEY, ""), request.memberships[0])
    request.member, request.workspace = remembered, remembered.workspace
    named = request.POST.get(WORKSPACE_KEY) or request.GET.get(WORKSPACE_KEY)
    wanted: str | None = named or str(remembered.workspace_id)
    if of:
        wanted = _workspace_id_of(of, pk, wanted)
    if wanted not in memberships:
        what = of._meta.verbose_name if of else "page"
        raise NotFound(f"None of your workspaces has this {what}. Check the link, or ask to join.")
    request.member, request.workspace = memberships[wanted], memberships[wanted].workspace
    if request.member is not remembered and not request.htmx:
        request.session[WORKSPACE_KEY] = wanted


def _workspace_id_of(model: type[Owned], pk: object, if_public: str | None) -> str | None:
    with scopes_disabled(), suppress(ValueError):
        if model.is_public(row_id := UUID(str(pk).strip())):
            return if_public
        return str(model.objects.filter(pk=row_id).values_list("workspace", flat=True).first())
    return None


def _require_role(member: Membership, needed: Role) -> None:
    if member.role < needed:
        raise Forbidden(
            f"This needs the role {needed.label.lower()} in {member.workspace}, and yours is "
            f"{member.get_role_display().lower()}. An owner can change that."
        )
