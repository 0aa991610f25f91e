from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response["Content-Security-Policy"] = POLICY
        response.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def optional_slash(get_response: Handler) -> Handler:
    """Drop a path's final slash, except on allauth's routes, which all end in one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/accounts/"):
            request.path_info = request.path_info.removesuffix("/") or "/"
        return get_response(request)

    return middleware


def close_after_refusal(get_response: Handler) -> Handler:
    """Tell the client not to reuse a connection on which a request's body may be unread."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code >= HTTPStatus.BAD_REQUEST and request.method != "GET":
            response["Connection"] = "close"
        return response

    return middleware
