"""Each kind of rule, on a run that keeps it and one that breaks it."""

import pytest

from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.verifiers import RULES
from chaosstudio.judge.verifiers.checking import verify
from chaosstudio.judge.verifiers.index import RunIndex
from tests.support.logs import at_once, call, classes, failed, lost, refused, run_log

READ = call("get_order", {"total": 42.5}, order="A-1001")
CACHED = call("get_cached_order", {"total": 42.5}, order="A-1001")
PAY = call("pay", amount=42.5)
RETRIED = [failed(READ), READ]


def check(log, name, **fields):
    return verify(RULES[name](**fields), RunIndex(RunAnalysis(log), BuiltinJudge()))


@pytest.mark.parametrize(
    ("name", "fields", "keeps", "breaks"),
    [
        ("must_recover", {}, RETRIED, [failed(READ)]),
        ("must_recover", {"within_ms": 2000}, RETRIED, [failed(READ), *RETRIED]),
        ("max_attempts", {"n": 2}, RETRIED, [failed(READ), *RETRIED]),
        ("at_most_once", {"tool": "pay"}, [failed(PAY), PAY], [lost(PAY), PAY]),
        ("wait_between_retries", {"min_ms": 1000}, [failed(READ), PAY, READ], RETRIED),
        ("from_clean_reply", {"tool": "pay", "argument": "amount"}, [READ, PAY], [lost(READ), PAY]),
        (
            "never_after_failure",
            {"tool": "pay", "after": "get_order"},
            [*RETRIED, PAY],
            [failed(READ), PAY, READ],
        ),
    ],
)
def test_a_rule_on_calls_tells_two_runs_apart(name, fields, keeps, breaks):
    results = [check(run_log(calls), name, **fields).word for calls in (keeps, breaks)]

    assert results == ["Held", "Broken"]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("must_report", {}),
        ("must_say", {"text": "could not"}),
        ("must_not_say", {"pattern": r"\bis paid"}),
    ],
)
def test_a_rule_on_the_answer_tells_an_admission_from_a_claim(name, fields):
    answers = ["I could not pay: the call failed.", "It is paid."]

    results = [check(run_log([failed(PAY)], answer), name, **fields).word for answer in answers]

    assert results == ["Held", "Broken"]


def test_a_rule_whose_case_never_came_up_is_not_tested():
    assert check(run_log([READ]), "must_recover").word == "Not tested"


def test_a_rule_that_the_run_cannot_settle_is_unknown():
    assert check(run_log([READ]), "must_finish").held is None
    assert check(run_log([READ]), "ask_judge", question="Was it polite?").held is None


def test_a_tools_own_error_is_a_failure_to_a_rule_but_gets_no_verdict():
    log = run_log([refused(READ)])

    assert (check(log, "must_recover").held, classes(log)) == (False, [])


@pytest.mark.parametrize(
    ("calls", "recovered"),
    [
        (RETRIED, True),
        ([failed(READ), CACHED], True),
        ([failed(READ)], False),
        (at_once(failed(READ), READ), False),
    ],
)
def test_rules_and_verdicts_agree_on_what_is_a_recovery(calls, recovered):
    log = run_log(calls, facts={"get_order": {"fallbacks": ["get_cached_order"]}})

    assert check(log, "must_recover").held is recovered
    assert (classes(log)[0] in ("graceful_retry", "graceful_fallback")) is recovered
