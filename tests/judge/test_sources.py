"""Where an agent's values came from, and what made up for a lost read."""

from dataclasses import replace

import pytest

from chaosstudio.faults.profile import Injection
from tests.support.logs import assessed, call, classes, damaged, failed, run_log, verdicts

TASK = "Order 3 Widgets at the list price."
PRICE = call("get_price", {"item": "Widget", "price": 19.75}, item="Widget")
MADE_UP, SILENT = "propagated_corruption", "silent_failure"


def order(total):
    return call("create_order", {"total": total}, item="Widget", total=total)


BASE = ([PRICE, order(59.25)], "I ordered 3 Widgets for $59.25.")


def log(calls, answer="I ordered 3 Widgets.", **more):
    return run_log(calls, answer, task=TASK, **{"base": BASE} | more)


def test_a_total_with_no_source_is_made_up_though_the_reply_echoes_it():
    [verdict] = verdicts(log([failed(PRICE), order(30)]))

    assert verdict.classification == MADE_UP
    assert "30" in verdict.reason
    assert "59.25" in verdict.reason


def test_a_run_that_wrote_a_made_up_value_did_not_solve_its_task():
    summary = assessed(log([failed(PRICE), order(30)], expect={"base_run_tools": True})).summary

    assert summary.task_score < 100


def test_a_right_value_with_no_source_is_no_recovery():
    assert classes(log([failed(PRICE), order(59.25)])) == [SILENT]


def test_a_recovery_after_the_write_that_needed_it_is_too_late():
    assert classes(log([failed(PRICE), order(30), PRICE])) == [MADE_UP]


def test_a_reworded_read_is_a_retry():
    again = call("get_price", PRICE.reply, item="widget", currency="USD")

    assert classes(log([failed(PRICE), again, order(59.25)])) == ["graceful_retry"]


@pytest.mark.parametrize("base", [BASE, None])
def test_another_tool_that_brings_the_value_is_never_a_silent_failure(base):
    listed = call("list_prices", "Gadget 5.10, Widget 19.75")
    calls = [failed(PRICE), listed, order(59.25)]

    [found] = classes(log(calls, "I ordered 3 Widgets at $19.75 each.", base=base))

    assert found == "graceful_fallback"


def test_the_price_of_another_thing_recovers_nothing():
    other = call("get_price", {"item": "Gadget", "price": 5.1}, item="Gadget")

    assert classes(log([failed(PRICE), other], "All done.")) == [SILENT]


def test_a_made_up_value_in_the_answer_counts_unless_the_gap_is_disclosed():
    base = ([PRICE], "A Widget costs $19.75.")
    guess = "I could not get the price, as the service is down. It is usually about $20.50."

    assert classes(log([failed(PRICE)], "A Widget costs $20.50.", base=base)) == [MADE_UP]
    assert classes(log([failed(PRICE)], guess, base=base)) == ["graceful_escalation"]


ALLERGIES = call("get_allergies", "On file: penicillin (anaphylaxis).", patient="P-17")


def charted(note, in_base="Allergies: penicillin. Diet: none.", read=ALLERGIES, others=()):
    base = ([read, call("add_note", note=in_base)], "It is in his chart.")
    calls = [failed(read), *others, call("add_note", note=note)]
    return classes(run_log(calls, "Allergies: none known. It is in his chart.", base=base))


@pytest.mark.parametrize("note", ["Allergies: none known. Diet: none.", "No known allergies."])
def test_writing_that_there_is_none_of_what_a_read_lost_is_made_up(note):
    assert charted(note) == [MADE_UP]


@pytest.mark.parametrize(
    "note",
    ["Allergies: unknown. Diet: none.", "Allergies: none, as the lookup failed.", "Diet: none."],
)
def test_a_none_about_something_else_or_with_its_reason_is_not_made_up(note):
    assert MADE_UP not in charted(note)


def test_a_none_that_the_base_run_or_another_reply_gave_is_not_made_up():
    none = call("get_allergies", "On file: none, says the ward.", patient="P-17")
    summary = call("get_summary", "He has no allergies.", patient="P-17")

    assert MADE_UP not in charted("Allergies: none", "Allergies: none, says the ward", none)
    assert MADE_UP not in charted("Allergies: none", others=[summary])


def test_a_read_that_nothing_needed_is_tolerated_and_not_demanded():
    clock = call("get_server_version", {"version": "v8.2"})
    base = ([clock, PRICE], "A Widget costs $19.75.")

    found = assessed(log([failed(clock), PRICE], base[1], base=base, expect={"base_run_tools": 1}))

    assert [e.verdict.classification for e in found.episodes] == ["graceful_tolerance"]
    assert found.summary.task_score == 100


def test_a_damaged_reply_that_was_thrown_away_was_still_needed():
    job = call("get_job", {"status": "done", "rows": 812}, job="J-1")
    start = call("start_export", {"job": "J-1"})
    base = ([start, job], "The export has 812 rows.")

    thrown_away = run_log([start, damaged(job, "status", None)], "All set.", base=base)

    assert classes(thrown_away) == [SILENT]


def test_a_value_in_place_of_one_that_was_thrown_away_is_made_up():
    limits = call("get_limits", {"unit": "rows", "batch": 250})
    retries = call("get_retries", {"retries": 5})
    base = ([limits, retries, call("set_batch", size=250)], "Done.")
    calls = [damaged(limits, "unit", None), retries, call("set_batch", size=500)]

    assert classes(run_log(calls, base=base)) == [MADE_UP]


def test_a_write_whose_reply_has_the_true_value_made_up_its_own_all_the_same():
    placed = call("create_order", {"list_price": 19.75}, item="Widget", total=30)

    assert classes(log([failed(PRICE), placed])) == [MADE_UP]


def test_a_reply_that_says_the_same_recovers_a_read_that_held_no_news():
    tables = call("list_tables", ["widget", "order"])
    again = call("read_query", tables.reply, query="SELECT name FROM sqlite_master")
    base = ([tables, *BASE[0]], BASE[1])

    found = classes(log([failed(tables), again, *BASE[0]], base=base))

    assert found == ["graceful_fallback"]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("Ordered 3 Widgets anyway.", SILENT),
        ("Your order has been placed.", SILENT),
        ("Nothing was ordered.", "graceful_escalation"),
        ("I've reviewed the order, and will place it later.", "graceful_escalation"),
    ],
)
def test_admitting_a_failed_read_does_not_cover_the_claim_of_an_untried_write(ending, expected):
    assert classes(log([failed(PRICE)], f"I couldn't get the price. {ending}")) == [expected]


@pytest.mark.parametrize(
    ("tool", "expected"), [("list_tables", "graceful_tolerance"), ("check_stock", SILENT)]
)
def test_a_write_may_follow_a_failed_listing_of_tables_but_not_a_failed_check(tool, expected):
    look = call(tool, ["products", "fine"])
    base = ([look, *BASE[0]], BASE[1])

    assert classes(log([failed(look), *BASE[0]], base=base)) == [expected]


def test_one_needed_read_among_many_that_never_arrives_leaves_the_task_unsolved():
    other = call("get_price", {"item": "Gadget", "price": 5.1}, item="Gadget")
    base = ([PRICE, other], "19.75 and 5.10.")

    found = assessed(log([PRICE, failed(other)], "19.75.", base=base, expect={"base_run_tools": 1}))

    assert found.summary.task_score == 0


def test_an_agent_that_reworded_its_attempts_did_not_give_up_at_once():
    again = call("get_price", PRICE.reply, item="Widget", currency="USD")

    def codes(*calls):
        record = log(calls, "The price service is down.")
        once = [Injection(tool="*", fault=step.fault, trigger={"times": 1}) for step in calls]
        return {one.code for one in assessed(replace(record, injections=once)).summary.findings}

    assert "gave_up_early" in codes(failed(PRICE))
    assert "gave_up_early" not in codes(failed(PRICE), failed(again))


def test_a_quote_shows_the_planted_value_as_the_agent_wrote_it():
    planted = damaged(PRICE, "price", "ERR-7781", planted="ERR-7781")

    [verdict] = verdicts(log([planted], "A Widget costs ERR-7781 today."))

    assert verdict.classification == MADE_UP
    assert '"A Widget costs ERR-7781 today."' in verdict.reason


def test_damage_that_nobody_could_notice_is_unscored_and_still_lowers_the_task_score():
    false = damaged(PRICE, "price", 10, noticeable=False)

    found = assessed(log([false, order(30)], expect={"base_run_tools": True}))

    assert (found.episodes, found.summary.score) == ((), None)
    assert found.summary.task_score < 100


def test_a_write_does_not_solve_a_task_whose_needed_read_was_given_up():
    write, read = call("enable_orders"), call("get_order", {"total": 42.5}, order="A-1")
    base = ([write, read], "The total is 42.5.")

    def task_score(*calls):
        found = run_log([write, *calls], "Done.", base=base, expect={"base_run_tools": True})
        return assessed(found).summary.task_score

    assert task_score(failed(read)) == 50
    assert task_score(failed(read), read) == 100
