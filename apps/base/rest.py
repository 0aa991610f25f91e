"""The API's wire format: JSON in, JSON out, and one shape for every error."""

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest
from rest_framework import exceptions
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from apps.base.errors import Malformed, Refused, TooLarge
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, M, Record, pack, parse
from chaosstudio.data.jsondata import Json, TooDeep, load_json, load_json_lines
from chaosstudio.data.wording import shortened
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.decoding import Decoder, ExpandsTooFar, Undecodable
from chaosstudio.net.secrets import WrongKey

logger = logging.getLogger(__name__)
ANY_OBJECT = {"application/json": {"type": "object"}}
"""The body of a PATCH, for the OpenAPI document."""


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


def json_body(request: Request, depth: int | None = None, lines: bool = False) -> Json:
    """The body as JSON, whatever its Content-Type says. An empty one is an empty object."""
    body = raw_body(request._request)
    return read_json(body, "The body", depth, lines) if body.strip() else {}


def raw_body(request: HttpRequest) -> bytes:
    """Read the body, with any Content-Encoding undone."""
    max_bytes = config().limits.max_trace_bytes
    # Django reads only as far as Content-Length, which a chunked request lacks.
    stream = request if request.META.get("CONTENT_LENGTH") else request.META["wsgi.input"]
    if len(body := stream.read(max_bytes + 1)) > max_bytes:
        raise _too_large("The body")
    try:
        return Decoder(request.headers.get("Content-Encoding", "")).feed(body, max_bytes)
    except ExpandsTooFar:
        raise _too_large("The body") from None
    except Undecodable as error:
        raise Malformed(f"The body cannot be read. {error}") from None


def _too_large(subject: str) -> TooLarge:
    return TooLarge(f"{subject} has more bytes than {config().limits.cite('max_trace_bytes')}.")


def read_json(source: bytes, subject: str, depth: int | None = None, lines: bool = False) -> Json:
    limits = config().limits
    if len(source) > limits.max_trace_bytes:
        raise _too_large(subject)
    try:
        return (load_json_lines if lines else load_json)(source, depth or limits.max_trace_depth)
    except TooDeep:
        limit = limits.cite("max_trace_depth")
        raise Malformed(f"{subject} is nested deeper than {limit}.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Malformed(f"{subject} is not valid JSON at {place}: {error.msg}.") from None
    except ValueError as error:
        raise Malformed(f"{subject} is not valid JSON: {shortened(str(error), 200)}.") from None


def patched(model: type[M], current: Mapping[str, Json], request: Request) -> M:
    """Parse a PUT's body as it is, or a PATCH's top-level fields over the current ones."""
    body = json_body(request)
    is_patch = request.method == "PATCH" and isinstance(body, dict)
    return parse(model, {**current, **body} if is_patch else body)


def error_body(code: str, message: str, fields: Mapping[str, str] | None = None) -> Error:
    return Error(error=Problem(code=code, message=message, fields=dict(fields or {})))


def handle_exception(error: Exception, context: Mapping[str, Any]) -> Response | None:
    match error:
        case Invalid():
            return Response(error_body("invalid", str(error), error.fields), 400)
        case Refused():
            return Response(error_body(error.code, str(error)), error.status, headers=error.headers)
        case WrongKey():
            return Response(error_body("wrong_encryption_key", str(error)), 409)
        case JournalDown() | OperationalError() | InterfaceError():
            what = "journal" if isinstance(error, JournalDown) else "database"
            logger.error("The %s cannot be used: %s", what, error)
            state = "has no room on its disk" if "is full" in str(error) else "is down"
            message = f"The {what} {state}. Try again shortly."
            return Response(error_body("unavailable", message), 503, headers={"Retry-After": "5"})
        case exceptions.NotAuthenticated() | exceptions.AuthenticationFailed():
            challenge = {"WWW-Authenticate": "Bearer"}
            return Response(error_body("unauthorized", str(error.detail)), 401, headers=challenge)
        case exceptions.MethodNotAllowed():
            message = f"{error.detail} Use {', '.join(context['view'].allowed_methods)}."
            return Response(error_body("method_not_allowed", message), 405)
    return None
