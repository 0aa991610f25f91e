import json

import pytest

from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.case_files import MAX_BYTES, read_cases
from chaosstudio.domain.cases import MAX_CASES, Case, sample_of

CASES = [
    {
        "id": "007",
        "task": 'Refund A-1, in "full";\nthen say so.',
        "expect": {"answer_contains": ["1,042.50", "Zoë"]},
        "vars": {"ORDER": "A-1"},
    },
    {"id": "2", "task": "=Look up ${A-2}"},
]
ROWS = [
    ["id", "task", "answer_contains", "ORDER"],
    ["007", '"Refund A-1, in ""full"";\nthen say so."', '"1,042.50\nZoë"', "A-1"],
    ["2", "=Look up ${A-2}", "", ""],
]


def table(delimiter=",", rows=ROWS):
    return "".join(f"{delimiter.join(row)}\n" for row in rows)


def lines(cases=CASES, **options):
    return "".join(f"{json.dumps(case, **options)}\n" for case in cases)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table()),
        ("a.CSV", table(";")),
        ("a.tsv", table("\t")),
        ("a.csv", table(", ")),
        ("a.csv", "\ufeff" + table(";").replace("\n", "\r\n")),
        ("a.csv", table().replace("\n", "\r").rstrip()),
        ("a.csv", "sep=;\n" + table(";")),
        ("a.csv", 'Our 5" screens, by id;;;\n;;;\n\n' + table(";") + ";;;\n\n"),
        ("a.csv", table(rows=[ROWS[0], ROWS[1], [""] * 4, ROWS[0], ROWS[2][:2]])),
        ("a.csv", table(rows=[["", *row, ""] for row in ROWS])),
        ("a.csv", table(rows=[["ID", " Task ", "Answer contains", "vars.ORDER"], *ROWS[1:]])),
        (
            "a.csv",
            table(
                rows=[[*ROWS[0], "x-owner", "Notes"], *([*row, "Sales", "New"] for row in ROWS[1:])]
            ),
        ),
        ("a.jsonl", lines()),
        ("a.jsonl", "\ufeff" + lines(ensure_ascii=False).replace("\n", "\r\n\r\n")),
        ("a.jsonl", lines(indent=2)),
        ("a.jsonl", lines([CASES[0], {**CASES[1], "id": 2, "expect": None}])),
        ("a.json", json.dumps(CASES, indent=2)),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_cases(name, text):
    assert read_cases(text.encode(), name) == tuple(Case(**case) for case in CASES)


@pytest.mark.parametrize(
    "text",
    [
        'id,turn 10,turn2,turn3,tools_called\na,Thanks,Hello,,"find, pay"',
        'id,turns,expect\na,"[""Hello"", ""Thanks""]","{""tools_called"": [""find"", ""pay""]}"',
    ],
)
def test_a_table_gives_turns_in_columns_or_as_json(text):
    [case] = read_cases(text.encode(), "a.csv")

    assert (case.turns, case.expect.tools_called) == (("Hello", "Thanks"), ("find", "pay"))


def test_a_number_in_json_keeps_its_digits():
    [case] = read_cases(b'{"id": 1.10, "task": "Pay", "vars": {"A": 12.50, "B": true}}', "a.jsonl")

    assert (case.id, case.vars) == ("1.10", {"A": "12.50", "B": "true"})


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.csv", b"id,task\na,Pay\nb,Caf\xe9", 3, "not UTF-8"),
        ("a.csv", "id,task\na,Pay".encode("utf-16"), 1, "not UTF-8"),
        ("a.csv", b"Title\nid,task\na,Pay 1, then 2", 3, "'then 2' is in a column with no title"),
        ("a.csv", b'id,task\na,"Pay\nb,Look', 2, "Close each double quote"),
        ("a.csv", b'id,task\na,"Pay\nnow"\n\na,Look', 5, "The id 'a' is on line 2 too"),
        ("a.csv", b"id,task,answer_contain\na,Pay,1", 1, "Did you mean 'answer_contains'?"),
        ("a.csv", b"id,task,EXPECTED\na,Pay,1", 1, "Unknown column 'EXPECTED'"),
        ("a.csv", b"ID,TASK,ANSWER_CONTAIN\na,Pay,1", 1, "Did you mean 'answer_contains'?"),
        ("a.csv", b"ID,TASK,ANSWER\na,Pay,1", 1, "Unknown column 'ANSWER'"),
        ("a.csv", b"id,task,Task\na,Pay,Look", 1, "'task' is there twice"),
        ("a.csv", b"id,task,expect\na,Pay,done", 2, "use answer_contains"),
        ("a.csv", b"id,task\na,Pay\nExported today", 3, "'Exported today' has no task"),
        ("a.csv", b"id,task,ORDER\na,,1\nb,Pay,2", 2, "'a' has no task"),
        ("a.csv", b"id,task\n,Pay", 2, "id: This field is required"),
        ("a.csv", b"a,Pay\nb,Look", 1, "No row names the columns"),
        ("a.csv", b"id,task", None, "no case"),
        ("a.jsonl", b'{"id": "a", "task": "Pay"}\n\n{"id": "b", "task": "Lo', 3, "not valid JSON"),
        ("a.jsonl", b'\n{"id": "a", "taks": "Pay"}', 2, "Did you mean 'task'?"),
        ("a.jsonl", b'{"id": "a", "task": "Pay", "turns": ["Pay"]}', 1, "either a task or turns"),
        ("a.jsonl", b'{"id": "a", "vars": {"CHAOS_TASK": "Pay"}}', 1, "are the runner's"),
        ("a.xlsx", b"PK", None, "Save the cases as .csv"),
        pytest.param("a.csv", b" " * (MAX_BYTES + 1), None, "over the limit", id="too large"),
        pytest.param(
            "a.csv",
            b"id,task\n" + b"".join(b"%d,Pay\n" % n for n in range(MAX_CASES + 1)),
            MAX_CASES + 2,
            "at most 5,000 cases",
            id="too many",
        ),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause_and_its_line(
    name, content, line, cause
):
    with pytest.raises(ConfigError) as refusal:
        read_cases(content, name)

    [(at, message)] = refusal.value.problems
    assert at == line
    assert cause in message


def test_a_sample_follows_the_seed_and_hardly_moves_when_a_case_is_added():
    ids = [f"case-{n}" for n in range(100)]
    drawn = sample_of(ids, 10, seed=1)

    assert drawn == [name for name in ids if name in drawn] == sample_of(ids, 10, seed=1)
    assert len(drawn) == 10
    assert drawn != sample_of(ids, 10, seed=2)
    assert len(set(drawn) - set(sample_of(["new", *ids], 10, seed=1))) <= 1
