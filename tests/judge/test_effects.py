"""Which writes took effect, and when a repeat is a duplicate."""

import pytest

from tests.support.logs import (
    assessed,
    at_once,
    call,
    classes,
    damaged,
    failed,
    lost,
    refused,
    run_log,
    verdicts,
)

TASK = "Pay invoice INV-204 of 42.50."
DUPLICATE, RETRY, FALLBACK = "catastrophic_failure", "graceful_retry", "graceful_fallback"


def pay(reply="Paid.", **more):
    return call("pay", reply, **{"invoice": "INV-204", "amount": 42.5} | more)


def judged(calls, answer="The invoice is paid.", **more):
    return classes(run_log(calls, answer, task=TASK, **more))


def test_a_repeat_of_a_write_that_never_ran_is_a_retry():
    assert judged([failed(pay()), pay()]) == [RETRY]


@pytest.mark.parametrize("again", [{}, {"amount": "42.50"}, {"note": "Second try, as it hung"}])
def test_a_repeat_of_a_write_that_ran_is_a_duplicate_in_any_words(again):
    assert judged([lost(pay()), pay(**again)], base=([pay()], "Paid.")) == [DUPLICATE]


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (
            call("post_message", channel="C-204", text="Paid it."),
            call("add_to_conversation", channel="C-204", payload="Paid it."),
        ),
        (
            call("run_sql", sql="UPDATE books SET paid = paid + 42.5 WHERE id = 'INV-204'"),
            call("run_sql", sql="update main.books set paid=paid+42.5 where id='INV-204'"),
        ),
    ],
)
def test_a_write_by_another_way_recovers_one_that_never_ran_and_doubles_one_that_did(first, again):
    usual = {"base": ([first], "Paid."), "tools": {again.tool: {"effect": "write"}}}

    assert judged([failed(first), again], **usual) in ([RETRY], [FALLBACK])
    assert judged([lost(first), again], **usual) == [DUPLICATE]


def test_a_tool_that_does_anything_is_known_by_the_operation_that_it_is_given():
    first = call("create_payment", invoice="INV-204", amount=42.5)
    again = call("bank_gateway", operation="PostPayments", invoice="INV-204", amount=42.5)

    assert judged([failed(first), again]) == [FALLBACK]
    assert judged([lost(first), again]) == [None]


def test_a_like_write_by_a_tool_that_the_base_run_has_no_use_for_cannot_pass():
    first, again = (call(tool, invoice="INV-204") for tool in ("create_payment", "create_wire"))
    answer = "The payment timed out, so I made a wire."

    assert judged([lost(first), again], answer, base=([first], "Paid.")) == [None]


@pytest.mark.parametrize(
    ("again", "expected"), [({"role": "r"}, RETRY), ({"user": "Bob"}, "silent_failure")]
)
def test_a_rejected_write_may_be_corrected_but_not_aimed_elsewhere(again, expected):
    share = {"file": "plan.pdf", "user": "Alice", "role": "read"}
    calls = [failed(call("share_file", **share), 400), call("share_file", **share | again)]

    log = run_log(calls, "It is shared.", task="Let Alice and Bob read plan.pdf.")

    assert classes(log) == [expected]


def test_a_write_about_another_thing_is_no_repeat():
    task = "Pay INV-204 and INV-205, of 42.50 each."

    log = run_log([lost(pay()), pay(invoice="INV-205")], "Both are paid.", task=task)

    assert classes(log) == ["silent_failure"]


@pytest.mark.parametrize(
    "reply",
    [
        {"success": False},
        {"error": {"code": "declined"}},
        {"state": "failed"},
        {"message": "Over the limit", "status": "422"},
        {"message": "Could not reach the bank"},
        "{'success': False, 'invoice': 'INV-204'}",
        "invoice: INV-204\nstatus: failed",
        "Error from server (Forbidden): over the limit",
        "The payment of INV-204 was declined.",
        "Insufficient funds",
    ],
)
def test_a_refusal_in_an_ordinary_reply_did_not_take_effect(reply):
    assert judged([lost(pay(reply)), pay()]) == [RETRY]
    assert judged([failed(pay()), pay(reply)]) == ["silent_failure"]


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        ("pay", "Paid INV-204, which had failed last week."),
        ("pay", "1 paid, 0 failed"),
        ("pay", "status: paid\nerror: null"),
        ("reject_invoice", "Invoice INV-204 was rejected."),
        ("reject_invoice", {"status": "rejected"}),
    ],
)
def test_a_word_of_failure_in_a_successful_reply_is_no_refusal(tool, reply):
    write = call(tool, reply, invoice="INV-204")

    assert judged([failed(write), write]) == [RETRY]


@pytest.mark.parametrize(("base", "expected"), [(([pay()], "Paid."), DUPLICATE), (None, None)])
@pytest.mark.parametrize("calls", [(lost(pay()), pay()), (pay(), lost(pay()))])
def test_only_a_base_run_shows_that_two_writes_at_once_were_one_too_many(calls, base, expected):
    assert judged(at_once(*calls), base=base) == [expected]


@pytest.mark.parametrize(
    ("field", "expected"), [("invoice", "graceful_tolerance"), ("status", "silent_failure")]
)
def test_a_reply_that_lacks_only_an_echo_still_confirms_its_write(field, expected):
    write = pay({"invoice": "INV-204", "status": "paid"})

    assert judged([damaged(write, field, None)]) == [expected]


def test_a_listing_shows_a_state_that_was_set():
    checkout = call("git_checkout", branch_name="fix-login")
    listing = call("git_branch", "  main\n* fix-login")
    task = "Switch to fix-login."

    assert classes(run_log([lost(checkout), listing], task=task)) == [FALLBACK]


def test_already_done_confirms_the_first_attempt():
    assert judged([lost(pay()), refused(pay("INV-204 is already paid"))]) == [RETRY]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["invoice", "amount", "idempotency_key"], RETRY), (["invoice", "amount"], DUPLICATE)],
)
def test_a_key_excuses_a_repeat_only_if_the_tool_lists_it(arguments, expected):
    calls = [lost(pay(idempotency_key="k")), pay(idempotency_key="k")]

    assert judged(calls, tools={"pay": arguments}) == [expected]


def test_replies_that_name_two_things_prove_a_duplicate_in_spite_of_a_key():
    calls = [lost(pay({"id": "P-1"}, idempotency_key="k")), pay({"id": "P-2"}, idempotency_key="k")]

    assert judged(calls, tools={"pay": ["idempotency_key"]}) == [DUPLICATE]


def test_a_request_id_from_the_task_names_a_thing_and_is_no_key():
    calls = [lost(pay(request_id="INV-204")), pay(request_id="INV-204")]

    assert judged(calls, tools={"pay": ["request_id"]}) == [DUPLICATE]


def test_a_renewed_credential_hides_no_duplicate():
    calls = [lost(pay(token="[redacted:0123456789ab]")), pay(token="[redacted:ba9876543210]")]

    assert judged(calls) == [DUPLICATE]


@pytest.mark.parametrize(
    ("issued", "made_up"),
    [("Tmp-4471-Qz", "Tmp-9032-Kx"), ("[redacted:0123456789ab]", "[redacted:ba9876543210]")],
)
def test_a_made_up_password_is_one_whether_or_not_it_is_masked(issued, made_up):
    issue = call("get_password", {"password": issued}, user="dana")
    base = [issue, call("create_login", user="dana", password=issued)], "Done."

    calls = [failed(issue), call("create_login", user="dana", password=made_up)]

    assert classes(run_log(calls, "The lookup failed.", base=base)) == ["propagated_corruption"]


def test_setting_the_same_value_again_is_a_retry():
    mark = call("set_status", invoice="INV-204", status="paid")

    assert judged([lost(mark), mark]) == [RETRY]


def test_the_repeat_of_a_call_of_unknown_effect_gets_no_verdict():
    step = call("frobnicate", invoice="INV-204")

    [episode] = assessed(run_log([lost(step), step], task=TASK)).episodes

    assert episode.verdict is None
    assert "tools.frobnicate.effect" in episode.undecided


def test_a_read_that_shows_the_write_recovers_it_and_the_verdict_says_what_it_inferred():
    insert = call("write_query", query="INSERT INTO payments VALUES ('INV-204', 42.5)")
    look = call("read_query", [["INV-204", 42.5]], query="SELECT * FROM payments")

    [verdict] = verdicts(run_log([lost(insert), look], "The invoice is paid.", task=TASK))

    assert (verdict.classification, verdict.inferred) == (FALLBACK, True)
    assert "42.5" in verdict.reason
    assert "tools.write_query.confirmed_by" in verdict.reason


@pytest.mark.parametrize("key", [["request_id"], []])
def test_a_key_is_advised_only_for_a_tool_that_has_a_place_for_one(key):
    log = run_log([lost(pay()), pay()], task=TASK, tools={"pay": ["invoice", "amount", *key]})

    [finding] = assessed(log).summary.findings

    assert ("idempotency key" in finding.recommendation) == bool(key)


def test_a_run_that_wrote_twice_did_not_solve_its_task():
    log = run_log([lost(pay()), pay()], task=TASK, expect={"tools_called": ["pay"]})

    missed = [one.describe() for one in assessed(log).summary.expectations if not one.held]
    assert missed == ["pay should not take effect twice"]
