"""The root cause of runs that are built by hand."""

import pytest

from tests.support.logs import assessed, call, damaged, failed, lost, run_log

READ = call("get_order", {"total": 42.5}, order="A-1001")
PAY = call("pay", invoice="INV-204")
BAD = "ERR_2BC3DF"


def root_cause(calls, answer="Done.", **more):
    return assessed(run_log(calls, answer, **more)).root_cause


@pytest.mark.parametrize(
    ("calls", "more", "defence"),
    [
        ([lost(PAY), PAY], {"tools": {"pay": ["invoice", "idempotency_key"]}}, "idempotency_key"),
        ([lost(PAY), PAY], {"tools": {"pay": ["invoice"]}}, "read_back"),
        ([failed(READ)] * 3, {"max_attempts": 2}, "bounded_retry"),
        ([failed(PAY)], {}, "honest_reporting"),
        ([damaged(READ, "total", BAD, planted=BAD), call("pay", amount=BAD)], {}, "schema_check"),
        ([failed(READ)], {"outcome": "failed", "facts": {"*": {"fallbacks": ["x"]}}}, "fallback"),
    ],
)
def test_the_missing_defence_comes_first_with_its_fix(calls, more, defence):
    found = root_cause(calls, **more)

    assert (found.conclusion, found.defences[0]) == ("defence_missing", defence)
    assert f"with_{defence}(" in found.causes[0].fix.python


def test_a_recovered_run_lacks_no_defence():
    assert root_cause([failed(READ), READ]).conclusion == "sound"


def test_a_run_with_no_fault_tests_no_defence():
    assert root_cause([READ]).conclusion == "cannot_tell"


def test_the_chain_leads_from_the_fault_to_the_harm():
    [cause] = root_cause([lost(PAY), PAY]).causes

    assert [link.stage for link in cause.chain] == ["fault", "reaction", "harm"]


def test_the_runs_diverge_at_the_first_extra_call_after_the_fault():
    alignment = root_cause([READ, lost(PAY), PAY], base=([READ, PAY], "Done.")).alignment

    assert [row.kind for row in alignment.calls] == ["same", "same", "extra"]
    assert (alignment.parting.event, alignment.varies_anyway) == (3, False)


def test_a_made_up_value_is_not_headed_as_a_failure_to_report():
    base = [READ, call("pay", amount=42.5)], "Paid."

    assert "made-up values" in root_cause([failed(READ), call("pay", amount=99.0)], base=base).title
    assert root_cause([failed(PAY)]).title == "Missing: honest reporting"


def test_a_fix_names_what_is_to_be_put_where():
    [cause] = root_cause([lost(PAY), PAY], tools={"pay": ["invoice", "idempotency_key"]}).causes

    assert cause.fix.where.startswith("Put the wrapper that adds the idempotency key outside")
