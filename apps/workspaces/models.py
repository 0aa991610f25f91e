import uuid
from typing import ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone
from django_scopes import ScopedManager

from apps.base.errors import NotFound
from chaosstudio.config import config
from chaosstudio.domain.limits import Limits


class User(AbstractBaseUser):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    is_operator = models.BooleanField(default=False)
    """The one account of whoever runs the command line. It owns the workspaces made there."""
    notices = models.JSONField(default=list)
    """What the next page that they open tells them, such as that they were removed."""
    created_at = models.DateTimeField(default=timezone.now)

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"


class Workspace(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=200)
    handle = models.CharField(max_length=200, blank=True)
    """The name by which the command line finds it. Blank unless the command line made it."""
    own_limits = models.JSONField(default=dict)
    deleted_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["handle"], condition=~models.Q(handle=""), name="one_workspace_per_handle"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def limits(self) -> Limits:
        return config().limits.model_copy(update=self.own_limits)


class Owned(models.Model):
    """A row of one workspace. A query outside `scope(workspace=…)` raises."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects: ClassVar[models.Manager[Self]] = ScopedManager(workspace="workspace")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.pk)

    def get_absolute_url(self) -> str:
        """Return the path of its page, if it has one."""
        raise NotImplementedError

    @property
    def url(self) -> str:
        return config().variables.public_url + self.get_absolute_url()

    @classmethod
    def find(cls, pk: uuid.UUID, *unneeded: str) -> Self:
        """Return the row, without the named columns. Raise NotFound if it is not in scope."""
        if (row := cls.objects.defer(*unneeded).filter(pk=pk).first()) is None:
            raise NotFound(f"This workspace has no {cls._meta.verbose_name} with the id {pk}.")
        return row

    @classmethod
    def is_public(cls, pk: uuid.UUID) -> bool:
        """Whether the row's page opens in any workspace, and not only in its own."""
        return False

    @classmethod
    def find_typed(cls, text: str, *unneeded: str) -> Self | None:
        """Like `find`, for an id as a user typed it. Return None if it names no row."""
        try:
            return cls.find(uuid.UUID(text.strip()), *unneeded)
        except (ValueError, NotFound):
            return None


class Leased(Owned):
    """A row that a background job works on."""

    lease_id = models.UUIDField(null=True)
    lease_until = models.DateTimeField(null=True)
    attempts = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


class Role(models.IntegerChoices):
    """Each role can do all that the ones below it can."""

    VIEWER = 1
    EDITOR = 2
    OWNER = 3


class Membership(Owned):
    user = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        verbose_name = "member"
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="one_membership")]

    def __str__(self) -> str:
        return str(self.user)

    @property
    def can_edit(self) -> bool:
        return self.role >= Role.EDITOR

    @property
    def is_owner(self) -> bool:
        return self.role == Role.OWNER


class Invitation(Owned):
    """A link that lets one person join. It is deleted when it is used."""

    role = models.PositiveSmallIntegerField(choices=Role)
    note = models.CharField(max_length=200, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    created_by = models.ForeignKey(
        Membership, on_delete=models.CASCADE, null=True, related_name="+"
    )
    """None if unknown, and then the invitation is withdrawn when any owner leaves."""
    closed_to = models.JSONField(default=list)
    """The ids of the users who were removed or demoted after it was made."""

    def __str__(self) -> str:
        return self.note


class AuditEntry(Owned):
    actor = models.TextField()
    action = models.CharField(max_length=50)
    subject_id = models.UUIDField()
    subject = models.TextField()
    detail = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["workspace", "-created_at"])]


class SignInLink(models.Model):
    """A link that signs the operator in. It is deleted when it is used."""

    digest = models.CharField(max_length=64, primary_key=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Sign-in link until {self.expires_at}"


class ApiKey(Owned):
    name = models.CharField(max_length=200)
    hint = models.CharField(max_length=16)
    """The key's first characters, to tell it from the others."""
    digest = models.CharField(max_length=64, unique=True)
    can_write = models.BooleanField(default=True)
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    created_by = models.ForeignKey(User, on_delete=models.SET_NULL, null=True, related_name="+")

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"
