"""A person at the pages, with cookies and no browser."""

import html
import re
import uuid

import httpx
from django.contrib.auth import BACKEND_SESSION_KEY, HASH_SESSION_KEY, SESSION_KEY

PASSWORD = "correct horse 42"


def new_address():
    return f"{uuid.uuid4().hex[:8]}@example.com"


def session_of(workspace, role):
    """The session cookie of a new member."""
    from django.conf import settings
    from django.contrib.sessions.backends.db import SessionStore

    from apps.workspaces.members import join
    from apps.workspaces.models import Role, User

    user = User.objects.create(email=new_address())
    join(workspace=workspace, user=user, role=Role[role.upper()])
    session = SessionStore()
    session[SESSION_KEY], session[HASH_SESSION_KEY] = str(user.pk), user.get_session_auth_hash()
    session[BACKEND_SESSION_KEY] = settings.AUTHENTICATION_BACKENDS[0]
    session.save()
    return {settings.SESSION_COOKIE_NAME: session.session_key}


class Visitor:
    def __init__(self, url, cookies=None):
        self.token = uuid.uuid4().hex
        self.http = httpx.Client(
            base_url=url,
            follow_redirects=True,
            trust_env=False,
            verify=False,
            timeout=60,
            limits=httpx.Limits(keepalive_expiry=1),
        )
        for name, value in {"chaosstudio_csrf": self.token, **(cookies or {})}.items():
            self.http.cookies.set(name, value, self.http.base_url.host)

    def get(self, path, **options):
        return self.http.get(path, **options)

    def post(self, path, fields=None, **options):
        headers = {"X-CSRFToken": self.http.cookies["chaosstudio_csrf"]}
        return self.http.post(path, data=fields, headers=headers, **options)

    def sign_up(self, address=None):
        self.address = address or new_address()
        return self.post("/accounts/signup/", {"email": self.address, "password1": PASSWORD})

    def sign_in(self, address, password=PASSWORD, **fields):
        return self.post("/accounts/login/", {"login": address, "password": password, **fields})


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def copied(response, containing):
    """What the page's copy button with this in it would copy."""
    found = map(html.unescape, re.findall(r'data-copy="([^"]*)"', response.text))
    return next(text for text in found if containing in text)
