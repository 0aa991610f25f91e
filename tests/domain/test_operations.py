"""What a call does, with nothing declared."""

import pytest

from chaosstudio.domain.operations import Repeat
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.faults.presets import BaselineCall, BaselineCalls
from chaosstudio.faults.presets.writes import lost_replies
from chaosstudio.protocols.tool_index import ToolIndex

READ, UNKNOWN = ("read", None), (None, None)
ADDS, REPLACES = ("write", Repeat.ADDS), ("write", Repeat.REPLACES)


def tool_index(*listed, **declared):
    targets = [{"name": "t", "url": "http://tools.example"}]
    return ToolIndex(ScenarioSpec(name="x", targets=targets, tools=declared), Catalog(tools=listed))


def does(tool, arguments=None, book=None):
    operation = (book or tool_index()).operation("t", tool, arguments or {})
    return operation.effect, operation.repeat


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("get_order", READ),
        ("listFiles", READ),
        ("slack_search_messages", READ),
        ("git_status", READ),
        ("send_email", ADDS),
        ("create_issue", ADDS),
        ("git_commit", ADDS),
        ("set_status", REPLACES),
        ("write_file", REPLACES),
        ("sequentialthinking", UNKNOWN),
    ],
)
def test_a_tool_has_the_effect_of_its_verb(tool, expected):
    assert does(tool) == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("select * from orders", READ),
        ("-- latest\nWITH a AS (SELECT 1) SELECT * FROM a", READ),
        ("SELECT 'insert into x'", READ),
        ("INSERT INTO orders VALUES (1)", ADDS),
        ("WITH a AS (SELECT 1) INSERT INTO b SELECT * FROM a", ADDS),
        ("INSERT OR REPLACE INTO orders VALUES (1)", REPLACES),
        ("UPDATE stock SET count = 3 WHERE id = 1", REPLACES),
        ("UPDATE stock SET count = count - 3 WHERE id = 1", ADDS),
    ],
)
def test_a_call_has_the_effect_of_its_sql(statement, expected):
    assert does("query", {"sql": statement}) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat notes.txt | grep -c x 2>/dev/null", READ),
        ("cd src && git log --oneline", READ),
        ("echo 'a > b'", READ),
        ("echo done >> log.txt", ADDS),
        ("git add . && git commit -m 'Fix it'", ADDS),
        ("echo done > log.txt", REPLACES),
        ("./deploy.sh", UNKNOWN),
    ],
)
def test_a_call_has_the_effect_of_its_shell_command(command, expected):
    assert does("run_command", {"command": command}) == expected


def test_a_declaration_outranks_the_server_and_the_server_the_name():
    annotated = Tool(target="t", name="get_ticket", effect="write")

    assert does("get_ticket", book=tool_index(annotated))[0] == "write"
    assert (
        does("get_ticket", book=tool_index(annotated, get_ticket={"effect": "read"}))[0] == "read"
    )


def test_the_writes_preset_aims_at_the_call_whose_repeat_would_harm():
    commands = ["ls", "mkdir -p out", "echo 1 >> out/log", "cat out/log"]
    calls = [BaselineCall("t", "mcp", "shell", "POST", True, (), {"command": c}) for c in commands]

    [profile], _ = lost_replies(tool_index(), Catalog(), BaselineCalls(calls))

    assert profile.injections[0].describe().startswith("After 2 healthy calls to shell")
