"""Declaring an operation of the API. Each requires a key, and sees only that key's workspace.

An operation is a function with `@route`. Its name is its id in the OpenAPI document, and its
annotations say what it takes and gives. It asks for what it needs by its parameters:

    a model     the row that the route's `pk` names; or `Annotated[model, find(request, pk)]`
    query, body the parsed query string and JSON body
    request     the request, with its `key` and `workspace`
    pk, seq     a part of the route
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from types import NoneType
from typing import Any, TypeVar, cast, get_args, get_type_hints
from uuid import UUID

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern, path
from django_scopes import scope
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import extend_schema
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.base.errors import Forbidden
from apps.base.paging import parameters_of
from apps.base.rest import Error, json_body
from apps.workspaces.audit import acting_as
from apps.workspaces.fairness import count_request
from apps.workspaces.keys import find_api_key, record_use
from apps.workspaces.models import ApiKey, Workspace
from chaosstudio.data.base_models import Spec, parse

Function = TypeVar("Function", bound=Callable[..., Any])
_ROUTES: dict[str, dict[str, Callable[..., HttpResponseBase]]] = defaultdict(dict)
"""Each route's handlers, by method."""


class BearerKey(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, ApiKey]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise NotAuthenticated(
                "Send `Authorization: Bearer KEY`. `chaosstudio key create` makes a key."
            )
        if (key := find_api_key(token.strip())) is None:
            raise AuthenticationFailed("This API key is unknown. Check it, or create a new one.")
        if key.state != "active":
            raise AuthenticationFailed(f"This API key is {key.state}. Create a new one.")
        record_use(key)
        return AnonymousUser(), key


class BearerKeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerKey
    name = "apiKey"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ApiRequest(Request):
    key: ApiKey
    workspace: Workspace


class WorkspaceView(APIView):
    authentication_classes = [BearerKey]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._scopes:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        key = request.key = request.auth
        if request.method not in SAFE_METHODS and not key.can_write:
            raise Forbidden("This API key is read-only. Use a read-write key to change anything.")
        request.workspace = key.workspace
        count_request(key.workspace)
        self._scopes.enter_context(scope(workspace=key.workspace))
        self._scopes.enter_context(acting_as(f"the API key '{key}' ({key.hint})"))


def route(line: str, status: int = 200, **documented: Any) -> Callable[[Function], Function]:
    """Serve a function at a line such as `GET runs/<uuid:pk>`. Returning None answers 204.

    `documented` gives what the annotations do not: `query`, `body`, `responses` or `headers`.
    """

    def register(function: Function) -> Function:
        hints = get_type_hints(function, include_extras=True)
        result, described = hints.pop("return"), hints | documented
        usual = {204: None} if result is NoneType else {status: result}

        def handle(view: WorkspaceView, request: ApiRequest, **parts: Any) -> HttpResponseBase:
            given = {name: _argument(name, hint, request, parts) for name, hint in hints.items()}
            if isinstance(answer := function(**given), HttpResponseBase):
                return answer
            return Response(answer, 204 if answer is None else status)

        method, pattern = line.split()
        handle.__doc__ = function.__doc__
        _ROUTES[pattern][method.lower()] = extend_schema(
            operation_id=function.__name__,
            request=described.get("body"),
            responses={**described.get("responses", usual), "4XX": Error},
            parameters=[
                *parameters_of(described.get("query", Spec)),
                *described.get("headers", ()),
            ],
        )(handle)
        return function

    return register


def _argument(name: str, hint: Any, request: ApiRequest, parts: dict[str, Any]) -> Any:
    if name == "query":
        return parse(hint, {field: value for field, value in request.GET.items() if value})
    if name == "body":
        return parse(hint, json_body(request))
    if name == "request" or name in parts:
        return parts.get(name, request)
    return find_row(hint, request, parts["pk"])


def find_row(hint: Any, request: HttpRequest, pk: UUID) -> Any:
    """Return the row for a parameter that is a model, or `Annotated[model, find(request, pk)]`."""
    _, *finders = get_args(hint) or (hint,)
    return finders[0](request, pk) if finders else hint.find(pk)


def api_routes() -> list[URLPattern]:
    """Return a view for each route that has been declared."""
    views = {at: type("Operations", (WorkspaceView,), methods) for at, methods in _ROUTES.items()}
    return [path(at, cast(type[APIView], view).as_view()) for at, view in views.items()]
