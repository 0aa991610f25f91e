"""All routes: each app's `@route` operations and `@page` views, and the views of other kinds."""

from importlib import import_module
from importlib.util import find_spec
from itertools import product

from django.conf import settings
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.base.rendering import no_such_route
from apps.workspaces.access import api_routes
from apps.workspaces.pages import PAGES

for app, module in product(settings.INSTALLED_APPS, ("api", "views", "case_views")):
    if app.startswith("apps.") and find_spec(f"{app}.{module}"):
        import_module(f"{app}.{module}")

urlpatterns = [
    path("api/v1/schema", SpectacularJSONAPIView.as_view()),
    path("api/v1/", include(api_routes())),
    re_path(r"^api(/|$)", no_such_route),
    *PAGES,
    path("", include("apps.comparison.views")),
    path("", include("apps.workspaces.views")),
]

handler400 = "apps.base.rendering.bad_request"
handler404 = "apps.base.rendering.not_found"
handler500 = "apps.base.rendering.server_error"
