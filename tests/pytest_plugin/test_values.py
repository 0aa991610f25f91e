"""What the record gets of a wrapped function's values, and what its caller gets of damage."""

import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from runpy import run_path

import pytest
from pydantic import BaseModel

VALUES = run_path(Path(__file__).parents[2] / "pytest-chaosstudio/src/pytest_chaosstudio/values.py")
as_data, like = VALUES["as_data"], VALUES["like"]
Status = Enum("Status", {"PAID": "paid", "OPEN": "open"})
Pair = namedtuple("Pair", "total day")


class Model(BaseModel):
    total: Decimal
    day: date


@dataclass(frozen=True, slots=True)
class Frozen:
    total: Decimal
    day: date


class Plain:
    def __init__(self, total, day):
        self.total, self.day, self._hidden = total, day, 1


@pytest.mark.parametrize("kind", [Model, Frozen, Plain, Pair])
def test_damage_comes_in_a_copy_of_the_true_type(kind):
    true = kind(total=Decimal("42.50"), day=date(2026, 1, 2))

    damaged = like([true], [{"total": "ERR", "day": "2026-01-02"}])[0]

    assert as_data(true) == {"total": 42.5, "day": "2026-01-02"}
    assert (type(damaged), damaged.total) == (kind, "ERR")
    assert damaged.day is true.day
    assert getattr(like(true, {"day": "2026-01-02"}), "total", None) is None
    assert like(true, {"ref": "obj_1"}) == {"ref": "obj_1"}


@pytest.mark.parametrize(
    ("true", "data", "delivered"),
    [
        (Decimal("42.50"), 47.5, Decimal("47.5")),
        (Status.PAID, "open", Status.OPEN),
        (Status.PAID, "p\ufffdd", "p\ufffdd"),
        (date(2026, 1, 2), None, None),
        ({1: (2, 3)}, {"1": [2, 4]}, {1: (2, 4)}),
        (1, True, True),
        (b"abc", "a", b"a"),
    ],
)
def test_a_changed_value_keeps_its_type_if_it_can(true, data, delivered):
    assert repr(like(true, data)) == repr(delivered)


def test_any_value_has_data_that_is_the_same_in_every_run():
    cycle, numbers = [], iter([1])
    cycle.append(cycle)
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        values = [cycle, numbers, database, database.execute("select 1 as n").fetchone()]

        data = as_data([*values, {"b", "a"}, float("nan"), Path("a"), {}])

    assert data == [
        *(["<list>"], "<list_iterator>", "<Connection>", {"n": 1}),
        *(["a", "b"], "nan", "a", {}),
    ]
    assert next(numbers) == 1


def test_the_state_of_a_client_is_no_part_of_a_calls_arguments():
    assert as_data([Plain(1, 2), Pair(1, 2)], opens_objects=False) == [
        "<Plain>",
        {"total": 1, "day": 2},
    ]


def test_objects_that_all_lead_to_each_other_are_each_opened_once():
    rows = [Plain(number, None) for number in range(15)]
    for row in rows:
        row.day = [other for other in rows if other is not row]

    data = as_data(rows[0])
    damaged = like(rows[0], {**data, "total": None})

    assert str(data).count("total") == 15
    assert (damaged.total, damaged.day) == (None, rows[0].day)
