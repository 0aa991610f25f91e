from django.urls import URLPattern, URLResolver, include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.base.failures import no_such_route

api: list[URLPattern | URLResolver] = [
    path("schema", SpectacularJSONAPIView.as_view()),
    path("", include("apps.scenarios.api")),
    path("", include("apps.profiles.api")),
    path("", include("apps.runs.api")),
    path("", include("apps.judging.api")),
    path("", include("apps.verifiers.api")),
    path("", include("apps.diagnosis.api")),
    path("", include("apps.comparison.api")),
    path("", include("apps.experiments.api")),
    path("", include("apps.investigate.api")),
    path("", include("apps.monitors.api")),
    path("", include("apps.exploration.api")),
    path("", include("apps.registry.api")),
    path("", include("apps.operations.api")),
]

urlpatterns = [
    path("api/v1/", include(api)),
    re_path(r"^api(/|$)", no_such_route),
    path("accounts/", include("apps.workspaces.account_urls")),
    path("", include("apps.workspaces.views")),
    path("", include("apps.scenarios.views")),
    path("", include("apps.profiles.views")),
    path("", include("apps.runs.views")),
    path("", include("apps.judging.views")),
    path("", include("apps.verifiers.views")),
    path("", include("apps.diagnosis.views")),
    path("", include("apps.comparison.views")),
    path("", include("apps.experiments.views")),
    path("", include("apps.investigate.views")),
    path("", include("apps.monitors.views")),
    path("", include("apps.exploration.views")),
    path("", include("apps.registry.views")),
    path("", include("apps.welcome.views")),
    path("", include("apps.operations.views")),
]

handler400 = "apps.base.failures.bad_request"
handler404 = "apps.base.failures.not_found"
handler500 = "apps.base.failures.server_error"
