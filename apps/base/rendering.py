"""Rendering a page, and the page for a request that failed."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, TypeVar

from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.csrf import csrf_exempt

from apps.base.rest import error_body
from chaosstudio.config import config
from chaosstudio.data.wording import shortened, storable

Row = TypeVar("Row")


def render(
    request: HttpRequest, template: str, *, status: int | None = None, **context: Any
) -> HttpResponse:
    """Render a page. Unless `status` is given, it is 422 if the page's form has errors.

    A NUL or a lone surrogate in recorded text is shown as an escape.
    """
    if status is None and (form := context.get("form")):
        status = form.status
    return HttpResponse(storable(render_to_string(template, context, request)), status=status)


def paginate(
    request: HttpRequest,
    rows: QuerySet[Any, Row] | Sequence[Row],
    size: int = 25,
    parameter: str = "page",
) -> "Page[Row]":
    """Return the page of rows that the query asks for. `parts/pages.html` leads to the others.

    Each further list on one page needs a `parameter` of its own, here and in that template.
    """
    return Paginator(rows, size).get_page(request.GET.get(parameter))


def failure_page(request: HttpRequest, status: int, message: str) -> HttpResponse:
    """Render the page that says why. htmx gets the words alone, which `studio.js` shows."""
    if getattr(request, "htmx", None):
        return HttpResponse(storable(message), "text/plain; charset=utf-8", status)
    title = HTTPStatus(status).phrase
    return render(request, "failure.html", status=status, title=title, message=message)


def _failure(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if request.path.startswith("/api"):
        return JsonResponse(error_body(code, message).model_dump(), status=status)
    # Without the request, since the session or the database may be what has failed.
    context = {"title": HTTPStatus(status).phrase, "message": message}
    return HttpResponse(render_to_string("failure.html", context), status=status)


@csrf_exempt
def no_such_route(request: HttpRequest, *rest: str) -> HttpResponse:
    path = shortened(request.path, 200)
    return _failure(request, 404, "not_found", f"{path} is no route. /api/v1/schema lists them.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _failure(request, 404, "not_found", "There is no page at this address.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "The studio does not go by this host name. Set CHAOSSTUDIO_PUBLIC_URL."
        return _failure(request, 400, "unknown_host", message)
    if isinstance(exception, RequestDataTooBig):
        message = f"The form has more bytes than {config().limits.cite('max_trace_bytes')}."
        return _failure(request, 413, "too_large", message)
    return _failure(request, 400, "invalid", "The request cannot be read.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "This form is from an earlier sign-in. Go back, reload the page, and try again."
    return _failure(request, 403, "forbidden", message)


def server_error(request: HttpRequest) -> HttpResponse:
    return _failure(request, 500, "server_error", "The studio failed. Its log has the cause.")
