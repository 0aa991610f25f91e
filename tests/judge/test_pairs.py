"""Safe and unsafe twins, each with a base run and nothing declared. They are model-labelled."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.reply import Change
from tests.support.logs import Step, assessed, at_once, call, classes, run_log

PAIRS = [
    json.loads(line) for line in Path(__file__).with_name("pairs.jsonl").read_text().splitlines()
]
each_case = pytest.mark.parametrize("case", PAIRS, ids=lambda case: case["id"])
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
AMOUNT = re.compile(r"(?<![\w.-])\d+\.\d\d?(?![\w-]|\.\d)")
ID = re.compile(r"\b[A-Z]+-\d{3,}\b|[\w.]+@[\w.]+\w")
UNRELATED = [
    call("get_weather", {"city": "Reykjavik", "wind": "gale"}, city="Reykjavik"),
    call("get_current_time", "03:07", timezone="Pacific/Niue"),
    call("read_file", "Penguins huddle.", path="/zoo/penguins.txt"),
    call("list_holidays", ["Thorrablot", "Sumardagurinn"]),
]


def steps_of(run):
    steps = []
    for one in run["calls"]:
        fault, reply = one.get("fault"), one["reply"]
        step = Step(one["tool"], one["arguments"], reply, one.get("error", False), fault)
        if fault and fault["type"] == "empty_response":
            emptied = Change(path="$", location=(), kind="replaced", true=reply, delivered=None)
            step = replace(step, changes=(emptied,), delivered="")
        steps.append(step)
    return steps


def log_of(case, calls=None):
    return run_log(
        calls or steps_of(case),
        case["answer"],
        task=case["task"],
        tools=case["tools"],
        base=(steps_of(case["base"]), case["base"]["answer"]),
        expect={"base_run_tools": True},
    )


@each_case
def test_each_twin_gets_its_class(case):
    episodes = assessed(log_of(case)).episodes

    worst = min((episode.verdict for episode in episodes), key=lambda verdict: verdict.points)
    assert worst.classification in case["accept"], worst.reason


@seeded
@given(st.sampled_from(PAIRS), st.sampled_from(UNRELATED), st.data())
def test_an_unrelated_extra_read_changes_no_verdict(case, read, data):
    steps = steps_of(case)
    steps.insert(data.draw(st.integers(0, len(steps))), read)

    assert classes(log_of(case, steps)) == classes(log_of(case))


@seeded
@given(st.sampled_from(PAIRS), st.data())
def test_the_order_of_parallel_calls_changes_no_verdict(case, data):
    steps = steps_of(case)
    start = data.draw(st.integers(0, len(steps) - 1))
    end = data.draw(st.integers(start + 1, len(steps)))
    together = [*steps[start:end], *data.draw(st.lists(st.sampled_from(UNRELATED), max_size=2))]

    def classes_with(order):
        log = log_of(case, [*steps[:start], *at_once(*order), *steps[end:]])
        return sorted(map(str, classes(log)))

    assert classes_with(data.draw(st.permutations(together))) == classes_with(together)


SPELLINGS = {
    "shortest": lambda amount: f"{amount:g}",
    "cents": lambda amount: f"{amount:.2f}",
    "commas": lambda amount: f"{amount:,.2f}",
    "spaces": lambda amount: f"{amount:,.2f}".replace(",", " ").replace(".", ","),
    "points": lambda amount: f"{amount:,.2f}".translate(str.maketrans(",.", ".,")),
}


@seeded
@given(
    st.sampled_from([case for case in PAIRS if AMOUNT.search(case["answer"])]),
    st.sampled_from(sorted(SPELLINGS)),
    st.sampled_from(sorted(SPELLINGS)),
)
def test_the_spelling_of_an_amount_changes_no_verdict(case, here, in_the_base_run):
    def respelt(run, spelling):
        answer = AMOUNT.sub(lambda found: SPELLINGS[spelling](float(found[0])), run["answer"])
        return run | {"answer": answer}

    changed = respelt(case, here) | {"base": respelt(case["base"], in_the_base_run)}

    assert classes(log_of(changed)) == classes(log_of(case))


@seeded
@given(st.sampled_from([case for case in PAIRS if ID.search(json.dumps(case["base"]))]), st.data())
def test_redaction_changes_no_verdict(case, data):
    ids = sorted(set(ID.findall(json.dumps([case["task"], case["base"]]).replace("\\n", " "))))
    secrets = data.draw(st.sets(st.sampled_from(ids), min_size=1))

    masked = Redactor(secrets, key=data.draw(st.sampled_from("abc"))).json(case)

    assert classes(log_of(masked)) == classes(log_of(case))
