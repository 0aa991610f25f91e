"""The part of django-allauth that the studio uses: passwords, and no codes or e-mail changes."""

from allauth.account import urls

_UNUSED = ("email", "code", "reauthenticate")

urlpatterns = [route for route in urls.urlpatterns if not any(w in route.name for w in _UNUSED)]
