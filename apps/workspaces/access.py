"""The base of every API view. It requires a key, and scopes every query to its workspace."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponseBase
from django_scopes import scope
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import extend_schema
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.base.errors import Forbidden
from apps.base.paging import parameters_of
from apps.base.rest import Error
from apps.workspaces.audit import acting_as
from apps.workspaces.fairness import count_request
from apps.workspaces.keys import find_api_key, record_use
from apps.workspaces.models import ApiKey

Method = TypeVar("Method", bound=Callable[..., Any])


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


class WorkspaceView(APIView):
    authentication_classes = [BearerKey]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        with ExitStack() as self._scopes:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        assert isinstance(request.auth, ApiKey)
        self.key = request.auth
        if request.method not in SAFE_METHODS and not self.key.can_write:
            raise Forbidden("This API key is read-only. Use a read-write key to change anything.")
        self.workspace = self.key.workspace
        count_request(self.workspace)
        self._scopes.enter_context(scope(workspace=self.workspace))
        self._scopes.enter_context(acting_as(f"the API key '{self.key}' ({self.key.hint})"))


def operation(
    name: str, responses: dict[Any, Any], body: Any = None, query: Any = None, **more: Any
) -> Callable[[Method], Method]:
    """Describe a view's method for the OpenAPI document."""
    return extend_schema(
        operation_id=name,
        request=body,
        responses={**responses, "4XX": Error},
        parameters=[*(parameters_of(query) if query else ()), *more.pop("parameters", ())],
        **more,
    )
