"""Signing up with django-allauth, into a new workspace or by invitation."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse
from django_scopes import scopes_disabled

from apps.base.mail import send_in_background
from apps.workspaces.members import accept_invitation, create_workspace, find_invitation
from apps.workspaces.models import Membership, User
from apps.workspaces.operator import OPERATOR_EMAIL
from chaosstudio.config import config

INVITATION_KEY = "invitation"
"""The session key for the token of the invitation that brought a visitor here."""
_REDUNDANT_MESSAGES = ("logged_in.txt", "logged_out.txt", "email_confirmation_sent.txt")


def may_create_a_workspace(user: User) -> bool:
    """Whether the user may. With sign-up closed, someone who is in no workspace may not."""
    with scopes_disabled():
        is_a_member = Membership.objects.filter(user=user).exists()
    return config().variables.is_open_for_signup or is_a_member or user.email == OPERATOR_EMAIL


def open_invitation(request: HttpRequest) -> str | None:
    """The path of the invitation that brought the visitor here, if it can still be used."""
    token = request.session.get(INVITATION_KEY)
    return reverse("invitation", args=[token]) if token and find_invitation(token) else None


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return config().variables.is_open_for_signup or bool(open_invitation(request))

    def get_login_redirect_url(self, request: HttpRequest) -> str:
        return open_invitation(request) or super().get_login_redirect_url(request)

    def clean_email(self, email: str) -> str:
        if email.lower() == OPERATOR_EMAIL:
            raise ValidationError("This address is reserved. Use your own.")
        return email

    @transaction.atomic
    def save_user(self, request: HttpRequest, user: User, form: Any, commit: bool = True) -> User:
        super().save_user(request, user, form)
        token = request.session.pop(INVITATION_KEY, None)
        if token and find_invitation(token):
            accept_invitation(token=token, user=user)
        else:
            create_workspace(name=f"{user.email.partition('@')[0]}'s workspace", owner=user)
        return user

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        send_in_background(self.render_mail(template_prefix, email, context))

    def add_message(
        self,
        request: HttpRequest,
        level: int,
        message_template: str = "",
        *args: Any,
        **options: Any,
    ) -> None:
        if not message_template.endswith(_REDUNDANT_MESSAGES):
            super().add_message(request, level, message_template, *args, **options)
