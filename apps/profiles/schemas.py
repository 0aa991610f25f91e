"""A profile as the API and the exports show it."""

from datetime import datetime
from typing import Self
from uuid import UUID

from apps.profiles import models
from chaosstudio.data.base_models import Record
from chaosstudio.faults.profile import Injection, ProfileSpec


class ProfileInput(ProfileSpec):
    read_only = frozenset({"id", "created_at", "standard"})

    scenario: UUID
    archived: bool = False


class ShownInjection(Injection):
    sentence: str


class FrozenProfile(Record):
    id: UUID
    scenario: UUID
    name: str
    description: str
    injections: list[ShownInjection]
    hide_output_schemas: bool

    @classmethod
    def of(cls, pk: UUID, scenario: UUID, spec: ProfileSpec, **more: object) -> Self:
        injections = [ShownInjection(**vars(i), sentence=i.describe()) for i in spec.injections]
        fields = {**vars(spec), "id": pk, "scenario": scenario, "injections": injections}
        return cls.model_validate({**fields, **more})


class Profile(FrozenProfile):
    standard: bool
    archived: bool
    created_at: datetime


def show_profile(profile: models.Profile) -> Profile:
    return Profile.of(
        profile.pk,
        profile.scenario_id,
        profile.spec,
        standard=bool(profile.standard_key),
        archived=profile.archived,
        created_at=profile.created_at,
    )
