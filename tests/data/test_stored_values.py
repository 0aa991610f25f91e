"""Stored values have a version, and earlier ones are upgraded as they are read."""

import json

import pytest

from chaosstudio.data.base_models import (
    FORMAT,
    NewerFormat,
    Record,
    Spec,
    unpack,
    upgrade_from,
    versioned,
)


class Limit(Spec):
    seconds: float = 0

    @upgrade_from(1)
    @staticmethod
    def _from_milliseconds(data):
        return {"seconds": data["ms"] / 1000}


class Holder(Record):
    limits: tuple[Limit, ...] = ()


def test_a_value_is_stored_with_its_version_and_read_back():
    value = Holder(limits=[Limit(seconds=2)])

    assert json.loads(versioned(value))["_format"] == FORMAT
    assert unpack(Holder, versioned(value)) == value
    assert unpack(Record, versioned(Record())) == Record()


def test_a_value_with_no_version_is_upgraded_wherever_it_is_nested():
    assert unpack(Holder, b'{"limits": [{"ms": 1500}]}').limits == (Limit(seconds=1.5),)


def test_a_value_of_a_later_release_is_refused_by_name():
    with pytest.raises(NewerFormat, match="Upgrade Chaos Studio"):
        unpack(Holder, json.dumps({"_format": FORMAT + 1}).encode())
