from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from chaosstudio.data.base_models import invalid
from chaosstudio.data.wording import listed
from chaosstudio.domain.reply import Delivery, NotApplicable, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.corruption import CORRUPTIONS, TRUNCATED_SHARE, Mode
from chaosstudio.faults.damage.fields import JsonPath

RAW_MODES = (Mode.HTML_INSTEAD_OF_JSON, Mode.TRUNCATION, Mode.ENCODING_ERRORS)
"""The modes that can break the bytes on the wire, and not only the data inside them."""
DRAWN_MODES = tuple(mode for mode in Mode if mode not in (Mode.WRONG_VALUES, Mode.WRONG_SHAPE))
"""The modes that a seed picks from. Adding one would change what every stored seed gives."""


class PayloadCorruption(Fault):
    """The tool does its work, and its data arrives damaged."""

    label = "Payload corruption"
    weight = 3
    stage = Stage.MUTATE
    needed_when = {
        "path": ("mode", ["", *(mode for mode in Mode if CORRUPTIONS[mode].takes_path)]),
        "delivery": ("mode", ["", *RAW_MODES]),
    }

    type: Literal["payload_corruption"] = "payload_corruption"
    mode: Mode | None = Field(None, title="Kind of damage")
    path: JsonPath | None = Field(None, title="Field (JSONPath)", examples=["$.total"])
    delivery: Literal["result", "transport"] = Field("result", title="Delivered as")

    @field_validator("delivery", mode="before")
    @classmethod
    def _explain_delivery(cls, delivery: object) -> object:
        if delivery == Delivery.PROTOCOL:
            raise ValueError("A 'protocol' error carries no data. Use 'result' or 'transport'.")
        return delivery

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.mode and self.path and not CORRUPTIONS[self.mode].takes_path:
            raise invalid({("path",): f"'{self.mode}' damages the whole reply. Remove the path."})
        if self.mode and self._is_raw and self.mode not in RAW_MODES:
            message = (
                f"'{self.mode}' leaves the bytes well-formed, so it is delivered as 'result'. "
                f"'transport' goes with {listed(RAW_MODES, 'or')}."
            )
            raise invalid({("delivery",): message})
        return self

    @property
    def _is_raw(self) -> bool:
        return self.delivery == "transport"

    @property
    def replaces_head(self) -> bool:
        return self._is_raw and self.mode in (None, Mode.HTML_INSTEAD_OF_JSON)

    @property
    def can_be_noticed(self) -> bool:
        return self.mode is not Mode.WRONG_VALUES

    def sentence(self, calls: str) -> str:
        whole = "its reply" if self.mode in (None, Mode.EXTRA_FIELDS) else "one field of its reply"
        phrase = CORRUPTIONS[self.mode].phrase if self.mode else "damage {field}"
        damage = phrase.format(field=f"{self.path} in its reply" if self.path else whole)
        manner = "" if self.mode else " in a way that the seed picks"
        raw = ", as raw bytes" if self._is_raw else ""
        return f"on {calls}, let the tool run, then {damage}{manner}{raw}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        if self.mode:
            return self._damage(self.mode, reply, rng)
        modes = [
            mode
            for mode in (RAW_MODES if self._is_raw else DRAWN_MODES)
            if self.path is None or CORRUPTIONS[mode].takes_path
        ]
        for mode in rng.sample(modes, len(modes)):
            with suppress(NotApplicable):
                damaged = self._damage(mode, reply, rng)
                if damaged.changes[-1].noticeable:
                    return damaged
        raise NotApplicable(f"The reply has nothing to damage at {self.path or '$'}.")

    def _damage(self, mode: Mode, reply: Reply, rng: Random) -> Reply:
        damaged = CORRUPTIONS[mode].damage(reply, self.path, rng)
        if not self._is_raw:
            return damaged
        if mode is Mode.HTML_INSTEAD_OF_JSON:
            return replace(damaged, page=damaged.payload.texts[0])
        if mode is Mode.ENCODING_ERRORS:
            return replace(damaged, invalid_bytes=True)
        unreadable = damaged.changes[-1].model_copy(update={"delivered": None, "noticeable": True})
        return replace(reply, truncate_at=TRUNCATED_SHARE, changes=(*reply.changes, unreadable))
