from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from chaosstudio.data.wording import storable


def render(
    request: HttpRequest, template: str, *, status: int = 200, **context: Any
) -> HttpResponse:
    """Like Django's, but a recorded NUL or lone surrogate is spelt out."""
    return HttpResponse(storable(render_to_string(template, context, request)), status=status)
