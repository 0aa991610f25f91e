"""The whole fix of runs that are built by hand: its steps, and its code."""

import ast
import json
from dataclasses import replace
from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from jsonschema import Draft202012Validator

from chaosstudio.data.base_models import pack, unpack
from chaosstudio.data.jsondata import ABSENT, json_or_absent
from chaosstudio.diagnosis.fix_plan import FixPlan
from chaosstudio.diagnosis.frameworks import FRAMEWORKS, PLAIN, code_for, frameworks_imported_by
from chaosstudio.diagnosis.snippets import OWN_FUNCTIONS, Wrapper, shape_of
from chaosstudio.diagnosis.steps import ORDER, Step
from chaosstudio.domain.events import Note, NoteKind
from chaosstudio.domain.reply import Payload, Reply
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from tests.faults.test_mutations import values
from tests.support.logs import assessed, call, damaged, failed, lost, once, run_log

READ = call("get_order", {"total": 42.5}, order="A-1001")
PAY = call("pay", {"paid": 42.5}, invoice="INV-204")
BAD = "ERR_2BC3DF"
KEYED = {"tools": {"pay": ["invoice", "request_id"]}}
PASSED_ON = [once(damaged(READ, "total", BAD, planted=BAD)), call("pay", amount=BAD)]


def fix_of(calls, answer="Done.", **more):
    return assessed(run_log(calls, answer, **more)).root_cause.fix


@pytest.mark.parametrize(
    ("calls", "more", "steps"),
    [
        (PASSED_ON, {}, "schema_check bounded_retry honest_reporting"),
        ([once(lost(PAY)), PAY], KEYED, "idempotency_key bounded_retry honest_reporting"),
        (
            [once(lost(PAY)), PAY],
            {"tools": {"pay": ["invoice"]}},
            "read_back bounded_retry honest_reporting",
        ),
        ([once(failed(PAY))], KEYED, "idempotency_key bounded_retry honest_reporting"),
        ([failed(PAY)], KEYED, "honest_reporting"),
        ([lost(PAY)], KEYED, "idempotency_key honest_reporting"),
    ],
)
def test_the_steps_go_on_past_the_first_missing_defence(calls, more, steps):
    assert [step.name for step in fix_of(calls, **more).steps] == steps.split()


def test_only_the_faulted_tool_is_retried_and_no_more_often_than_the_scenario_allows():
    [python, _] = fix_of(PASSED_ON, max_attempts=2).likeliest_code

    assert 'call = with_bounded_retry(call, 2, 0.2, ["get_order"])' in python.code


def test_the_usage_names_a_function_that_is_left_to_the_user():
    python, typescript = fix_of([once(lost(PAY)), PAY], tools={"pay": ["invoice"]}).code

    assert "`find_effect` in defences.py is a stub" in python.usage
    assert "`findEffect` in defences.ts is a stub" in typescript.usage
    assert "stub" not in fix_of([once(lost(PAY)), PAY], **KEYED).code[0].usage


def test_an_agent_that_recovered_needs_no_fix():
    assert fix_of([once(failed(READ)), READ]) is None


@pytest.mark.parametrize(
    ("client", "framework"),
    [
        ("model client: Agents/Python 0.9", "openai_agents"),
        ("model client: pydantic-ai/2.1", "pydantic_ai"),
        ("ai-sdk-mcp-client 1.0", "vercel_ai"),
    ],
)
def test_a_framework_that_gave_its_name_gets_its_own_code_first(client, framework):
    log = replace(
        run_log(PASSED_ON), notes=[Note(kind=NoteKind.CLIENT, key="", at=0, message=client)]
    )

    fix = assessed(log).root_cause.fix

    assert [code.framework for code in fix.code] == [framework, "python", "typescript"]
    assert [code.framework for code in fix.likeliest_code] == [framework]


def test_with_no_sign_of_a_framework_only_the_plain_code_is_kept_and_the_rest_can_be_made():
    fix = fix_of(PASSED_ON, **KEYED)
    stored = unpack(FixPlan, pack(fix))

    assert [code.framework for code in stored.code] == ["python", "typescript"]
    assert len(fix.model_dump_json()) < 8000
    assert len(stored.all_code) == len(FRAMEWORKS) + len(PLAIN)
    assert stored.all_code == fix.all_code


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("from agents import Agent, Runner", ["openai_agents"]),
        ("    from langchain.agents import create_agent", ["langchain"]),
        ("from pydantic_ai import Agent", ["pydantic_ai"]),
        ('} from "ai";', ["vercel_ai"]),
        ("import { Client } from '@modelcontextprotocol/sdk/client/index.js'", ["mcp_typescript"]),
        ('import { Table } from "airtable";', []),
        ("We moved away from langchain.", []),
    ],
)
def test_an_import_shows_a_framework(line, names):
    assert frameworks_imported_by(f"from os import path\n{line}\n") == names


def test_every_pair_of_steps_makes_python_modules_that_define_all_that_they_use():
    [first] = run_log([READ]).calls
    for names in combinations(ORDER, 2):
        steps = [Step(Wrapper(name, (), OWN_FUNCTIONS.get(name, "")), first) for name in names]
        for code in (one for one in code_for(steps, FRAMEWORKS) if one.language == "python"):
            tree = ast.parse(code.code)
            defined = {getattr(node, "name", None) for node in tree.body}
            used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            ours = {"defend", "retried", *OWN_FUNCTIONS.values()}
            assert {one for one in used if one in ours or one.startswith("with_")} <= defined


@given(values)
def test_a_true_reply_meets_the_schema_that_is_drawn_from_it(data):
    assert Draft202012Validator(shape_of(data)).is_valid(data)


def test_where_the_seed_picks_the_damage_the_schema_shows_all_but_an_added_field():
    data = {"id": "A-1001", "total": 42.5, "lines": [{"sku": "B-1", "count": n} for n in (1, 2)]}
    schema = Draft202012Validator(shape_of(data))
    for seed in range(200):
        reply = PayloadCorruption().apply(Reply(Payload((json.dumps(data),))), Random(seed))
        [text] = reply.payload.texts
        got = text if (parsed := json_or_absent(text)) is ABSENT else parsed

        assert schema.is_valid(got) == ("x_debug" in text), text
