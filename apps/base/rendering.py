from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from chaosstudio.data.wording import storable


def render(
    request: HttpRequest, template: str, *, status: int | None = None, **context: Any
) -> HttpResponse:
    """Render a page. Unless `status` is given, it is 422 if the page's form has errors.

    A NUL or a lone surrogate in recorded text is shown as an escape.
    """
    if status is None and (form := context.get("form")):
        status = form.status
    return HttpResponse(storable(render_to_string(template, context, request)), status=status)
