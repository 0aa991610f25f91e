"""All routes: each app's `api` module under /api/v1, and its `views` module at the top."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from django.conf import settings
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.base.rendering import no_such_route
from apps.workspaces.access import api_routes


def _modules_named(module: str) -> list[ModuleType]:
    names = [f"{app}.{module}" for app in settings.INSTALLED_APPS if app.startswith("apps.")]
    return [import_module(name) for name in names if find_spec(name)]


_modules_named("api")  # Importing them declares their routes.
urlpatterns = [
    path("api/v1/schema", SpectacularJSONAPIView.as_view()),
    path("api/v1/", include(api_routes())),
    re_path(r"^api(/|$)", no_such_route),
    *(path("", include(views)) for views in _modules_named("views")),
]

handler400 = "apps.base.rendering.bad_request"
handler404 = "apps.base.rendering.not_found"
handler500 = "apps.base.rendering.server_error"
