"""The API's wire format: JSON in, JSON out, and one shape for every error."""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import Malformed, Refused, TooLarge
from chaosstudio.config import config
from chaosstudio.core.jsondata import Json, TooDeep, load_json
from chaosstudio.core.problems import Invalid, parse
from chaosstudio.core.values import M, Record, pack
from chaosstudio.core.wording import shortened
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.secrets import WrongKey

logger = logging.getLogger(__name__)


class Problem(Record):
    code: str
    message: str
    fields: dict[str, str]
    """What is wrong, by the path of each field."""


class Error(Record):
    error: Problem


class RecordRenderer(JSONRenderer):
    def render(self, data: Any, *context: Any, **options: Any) -> bytes:
        return b"" if data is None else pack(data) + b"\n"


class AlwaysJson(DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return next(iter(renderers)), "application/json"


def json_body(request: Request) -> Json:
    """The body as JSON, whatever its Content-Type says. An empty one is an empty object."""
    limits = config().limits
    most = limits.max_trace_bytes
    declared = int(request.META.get("CONTENT_LENGTH") or 0)
    # Django reads only as far as Content-Length, which a chunked request lacks.
    stream = request._request if declared else request.META["wsgi.input"]
    body = b"" if declared > most else stream.read(declared or most + 1)
    if max(declared, len(body)) > most:
        raise TooLarge(f"The request's body has more bytes than {limits.cite('max_trace_bytes')}.")
    try:
        return load_json(body, limits.max_trace_depth) if body.strip() else {}
    except TooDeep:
        raise Malformed(
            f"The body is nested deeper than {limits.cite('max_trace_depth')}."
        ) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Malformed(f"The body is not valid JSON at {place}: {error.msg}.") from None
    except ValueError as error:
        raise Malformed(f"The body is not valid JSON: {shortened(str(error), 200)}.") from None


def body_as(model: type[M], request: Request) -> M:
    return parse(model, json_body(request))


def patched(model: type[M], current: Mapping[str, Json], request: Request) -> M:
    """PUT's body as it is, or PATCH's top-level fields over the current ones."""
    body = json_body(request)
    is_patch = request.method == "PATCH" and isinstance(body, dict)
    return parse(model, {**current, **body} if is_patch else body)


def query_as(model: type[M], request: Request) -> M:
    return parse(model, {name: value for name, value in request.GET.items() if value})


def _error(code: str, message: str, fields: Mapping[str, str] | None = None) -> Error:
    return Error(error=Problem(code=code, message=message, fields=dict(fields or {})))


def handle_exception(error: Exception, context: Mapping[str, Any]) -> Response | None:
    match error:
        case Invalid():
            return Response(_error("invalid", str(error), error.fields), 400)
        case Refused():
            return Response(_error(error.code, str(error)), error.status)
        case WrongKey():
            return Response(_error("wrong_encryption_key", str(error)), 409)
        case JournalDown():
            logger.error("The journal cannot be used: %s", error)
            message = "The journal is down, and nothing was changed. Try again shortly."
            return Response(_error("unavailable", message), 503, headers={"Retry-After": "5"})
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            challenge = {"WWW-Authenticate": "Bearer"}
            return Response(_error("unauthorized", str(error.detail)), 401, headers=challenge)
        case exceptions.MethodNotAllowed():
            message = f"{error.detail} Use {', '.join(context['view'].allowed_methods)}."
            return Response(_error("method_not_allowed", message), 405)
    return None


def _plain_error(status: int, code: str, message: str) -> HttpResponse:
    return JsonResponse(_error(code, message).model_dump(), status=status)


@csrf_exempt
def no_such_route(request: HttpRequest, *rest: str) -> HttpResponse:
    path = shortened(request.path, 200)
    return _plain_error(404, "not_found", f"{path} is no route. /api/v1/schema lists them.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "The studio does not go by this host name. Set CHAOSSTUDIO_PUBLIC_URL."
        return _plain_error(400, "unknown_host", message)
    return _plain_error(400, "invalid", "The request cannot be read.")


def server_error(request: HttpRequest) -> HttpResponse:
    return _plain_error(500, "server_error", "The studio failed. Its log has the cause.")
