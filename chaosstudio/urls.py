"""All routes: each app's `api` module under /api/v1, and its `views` module at the top."""

from importlib.util import find_spec

from django.conf import settings
from django.urls import URLResolver, include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.base.failures import no_such_route


def _routes_in(module: str) -> list[URLResolver]:
    names = [f"{app}.{module}" for app in settings.INSTALLED_APPS if app.startswith("apps.")]
    return [path("", include(name)) for name in names if find_spec(name)]


urlpatterns = [
    path("api/v1/schema", SpectacularJSONAPIView.as_view()),
    path("api/v1/", include(_routes_in("api"))),
    re_path(r"^api(/|$)", no_such_route),
    *_routes_in("views"),
]

handler400 = "apps.base.failures.bad_request"
handler404 = "apps.base.failures.not_found"
handler500 = "apps.base.failures.server_error"
