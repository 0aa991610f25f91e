"""The part of django-allauth that the studio uses: passwords, and confirming an address."""

from allauth.account import urls

_UNUSED = ("code", "reauthenticate")

urlpatterns = [
    route
    for route in urls.urlpatterns
    if route.name != "account_email" and not any(word in route.name for word in _UNUSED)
]
