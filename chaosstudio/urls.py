from django.urls import URLPattern, URLResolver, include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from apps.base.rest import no_such_route

api: list[URLPattern | URLResolver] = [
    path("schema", SpectacularJSONAPIView.as_view()),
    path("", include("apps.scenarios.api")),
    path("", include("apps.profiles.api")),
    path("", include("apps.runs.api")),
    path("", include("apps.judging.api")),
    path("", include("apps.comparison.api")),
]

urlpatterns = [
    path("api/v1/", include(api)),
    re_path(r"^api(/|$)", no_such_route),
]

handler400 = "apps.base.rest.bad_request"
handler500 = "apps.base.rest.server_error"
