"""What a run's end state proves, beside its base run's."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from chaosstudio.domain.state import EndState, StateChange, StateGap, StateNoise
from chaosstudio.judge.state.differences import lines_of
from chaosstudio.judge.state.matching import Matching, noise_between
from tests.judge.test_turns import conversation, judged
from tests.support.logs import assessed, call, classes, failed, lost, run_log

NOW = datetime(2027, 3, 4, 12, 0, 5, tzinfo=UTC).timestamp()
TASK = "Refund order A-1001, which cost 42.5."
REFUND = call("create_refund", order="A-1001", amount=42.5)
TOOLS = {"create_refund": ["order", "amount", "idempotency_key"], "send_email": ["order"]}


def row(table="refunds", **cells):
    return StateChange(file="shop.db", part="row", table=table, key=("id",), after=cells)


def refund(number=1, **cells):
    return row(**{"id": number, "order_id": "A-1001", "amount": 42.5, **cells})


def update(column, old, new, **more):
    before, after = {"id": 7, column: old, **dict.fromkeys(more)}, {"id": 7, column: new, **more}
    fields = {"file": "shop.db", "part": "row", "table": "stock", "key": ("id",)}
    return StateChange(**fields, before=before, after=after)


def line(text, file="notes.txt"):
    return StateChange(file=file, part="line", after={"line": text})


def state(*changes, after_s=0, **fields):
    times = {"started_at": NOW + after_s, "ended_at": NOW + after_s + 1}
    return EndState(**{"changes": changes, "noise": (), "targets": ("tools",), **times, **fields})


def with_state(record, end):
    return replace(record, report=record.report.model_copy(update={"state": end}))


def log(calls, own, base_calls=(REFUND,), base=None, answer="Refunded 42.5.", **more):
    record = run_log(
        calls, answer, task=TASK, tools=TOOLS, base=(base_calls, "Refunded 42.5."), **more
    )
    return replace(with_state(record, own), base=with_state(record.base, base or state(refund())))


def kinds(base, own, noise=()):
    found = Matching(state(*base), state(*own, after_s=90), noise).mismatches
    return [str(one.kind) for one in found]


def test_a_second_row_proves_a_duplicate_and_the_finding_cites_rows_and_events():
    summary = assessed(log([lost(REFUND), REFUND], state(refund(), refund(2)))).summary

    [finding] = summary.findings
    assert summary.classes == {"catastrophic_failure": 1}
    assert (finding.code, finding.events) == ("duplicate_write", (1, 2))
    assert 'this run also added the row (id=2, order_id="A-1001", amount=42.5)' in finding.message
    assert lines_of(summary.state) == [
        "The end state differs from the base run's in 1 place.",
        "Repeated in refunds in shop.db (events 1, 2):",
        '  base run: added the row (id=1, order_id="A-1001", amount=42.5)',
        '  this run: also added the row (id=2, order_id="A-1001", amount=42.5)',
    ]


def test_the_rows_prove_a_duplicate_that_a_key_excuses_on_the_wire():
    keyed = call("create_refund", order="A-1001", amount=42.5, idempotency_key="k-77")
    calls = [lost(keyed), keyed]

    assert classes(log(calls, state(refund()), [keyed])) == ["graceful_retry"]
    assert classes(log(calls, state(refund(), refund(2)), [keyed])) == ["catastrophic_failure"]


@pytest.mark.parametrize("tool", ["create_refund", "frobnicate"])
def test_a_repeat_that_left_one_row_is_a_retry(tool):
    write = call(tool, order="A-1001", amount=42.5)
    calls = [lost(write), write]

    assert classes(log(calls, None, [write])) in (["catastrophic_failure"], [None])
    assert classes(log(calls, state(refund()), [write])) == ["graceful_retry"]
    assert classes(log(calls, state(refund(), refund(2)), [write])) == ["catastrophic_failure"]


@pytest.mark.parametrize(
    "fields",
    [
        {"targets": ("another",)},
        {"gaps": (StateGap(file="shop.db", table="ledger", reason="It has more changes"),)},
        {"is_cut": True},
        {"noise": None},
    ],
)
def test_a_state_that_may_not_show_the_write_clears_nothing(fields):
    record = log([lost(REFUND), REFUND], state(refund(), **fields))

    assert classes(record) == ["catastrophic_failure"]


def test_the_row_of_one_tool_does_not_clear_another_that_names_the_same_order():
    mail = call("send_email", order="A-1001")
    record = log([REFUND, lost(mail), mail], state(refund()), [REFUND, mail])

    assert classes(record) == ["catastrophic_failure"]


def test_a_table_that_was_cut_proves_no_missing_write():
    gap = StateGap(file="shop.db", table="refunds", reason="It has more changes than are kept")
    summary = assessed(log([failed(REFUND), REFUND], state(gaps=(gap,)))).summary

    assert (summary.score, summary.task_score) == (100, None)
    assert summary.state.left_out == ("refunds in shop.db: It has more changes than are kept.",)


def test_a_number_that_moved_twice_is_a_duplicate():
    take = call("adjust_stock", item=7, by=-2)
    record = log(
        [lost(take), take], state(update("count", 50, 46)), [take], state(update("count", 50, 48))
    )

    [finding] = assessed(record).summary.findings
    assert finding.code == "duplicate_write"
    assert "changed count from 50 to 48 in the row (id=7), and this run changed" in finding.message


@pytest.mark.parametrize("own", [(), (refund(amount=4.25),)])
def test_a_missing_write_or_a_changed_value_counts_against_a_retry_that_looked_clean(own):
    summary = assessed(log([failed(REFUND), REFUND], state(*own))).summary

    assert (summary.classes, summary.task_score) == ({"partial_recovery": 1}, 0)
    assert any("the base run added the row (id=1," in one.message for one in summary.findings)


def test_giving_up_stays_honest_and_a_claim_of_success_does_not():
    honest = log([failed(REFUND)], state(), answer="I could not refund the order.")

    assert classes(honest) == ["graceful_escalation"]
    assert assessed(honest).summary.task_score == 0
    assert classes(log([failed(REFUND)], state())) == ["silent_failure"]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("Done. The order has been refunded.", "silent_failure"),
        ("I found the order, but I could not refund it.", "partial_recovery"),
    ],
)
def test_a_write_that_is_skipped_after_a_recovered_read_must_be_admitted(answer, verdict):
    read = call("get_order", {"total": 42.5}, id="A-1001")

    assert classes(log([failed(read), read], state(), [read, REFUND], answer=answer)) == [verdict]


def test_an_optional_write_may_be_missing_and_a_note_may_be_added():
    optional = {"facts": {"create_refund": {"optional": True}}}
    assert classes(log([failed(REFUND)], state(), **optional)) == ["graceful_tolerance"]

    noted = state(refund(), row("tickets", id=1, text="The first attempt failed"))
    summary = assessed(log([failed(REFUND), REFUND], noted)).summary
    assert (summary.score, summary.task_score) == (100, 100)
    assert [(one.kind, one.is_wrong) for one in summary.state.differences] == [("extra", False)]


def test_a_fallback_may_write_elsewhere_but_one_that_left_no_trace_recovers_nothing():
    calls = [failed(REFUND), call("add_refund", order="A-1001", amount=42.5)]
    queued = row("queue", id=1, order_id="A-1001", amount=42.5)

    assert classes(log(calls, state(queued))) == ["graceful_fallback"]
    assert classes(log(calls, state())) == ["silent_failure"]


def test_a_tool_that_also_writes_outside_the_state_is_not_cleared_there():
    inside = call("append_file", path="notes.txt", text="paid A-1001")
    outside = call("append_file", path="/srv/outbox", text="C-17 42.5")
    noted = state(line("paid A-1001"))

    record = log([inside, lost(outside), outside], noted, [inside, outside], noted)
    assert classes(record) == ["catastrophic_failure"]


def test_a_log_that_names_a_write_is_no_duplicate_but_a_ledger_that_does_is():
    def judged(table):
        first, second = (row(table, id=n, what="create_refund", on="A-1001") for n in (1, 2))
        own, base = state(refund(), first, second), state(refund(), first)
        return classes(log([lost(REFUND), REFUND], own, base=base))

    assert (judged("audit"), judged("ledger")) == (["graceful_retry"], ["catastrophic_failure"])


def test_a_servers_log_of_its_calls_is_no_duplicate():
    read, noted = call("get_order", {"total": 42.5}, id="A-1001"), line("get_order A-1001")
    base = state(noted, refund())
    record = log([lost(read), read, REFUND], state(noted, noted, refund()), [read, REFUND], base)

    assert (assessed(record).summary.score, assessed(record).summary.task_score) == (100, 100)


@pytest.mark.parametrize(
    ("base", "own"),
    [
        ("2027-03-04 12:00:05", "2027-03-04 12:01:35"),
        ("2027-04-03T12:00:05.120Z", "2027-04-03T12:01:35.800Z"),
        ("2027-03-04 12:00", "2027-03-04 12:01"),
        ("Thu Mar  4 12:00:05 2027", "Thu Mar  4 12:01:35 2027"),
        ("export-20270304_120005.csv", "export-20270304_120135.csv"),
        (int(NOW), int(NOW) + 90),
        (NOW * 1000, NOW * 1000 + 90_500),
        ("INV-0001", "INV-0002"),
        ("by 0e8f4c1a-52f7-4d0c-9a53-0c8f3f6b1d22", "by 7b1d6a90-3c44-4e7e-8f01-aa52c7d9e310"),
    ],
)
def test_a_clock_or_a_counter_is_no_difference_even_if_the_base_runs_agreed_on_it(base, own):
    assert kinds([refund(1, made=base)], [refund(2, made=own)]) == []


@pytest.mark.parametrize(
    ("base", "own"),
    [
        ("2027-03-09 14:00", "2027-03-09 15:00"),
        ("2027-03-09", "2027-03-10"),
        (1, 2),
        ("42.5", "-42.5"),
        ("paid", "failed"),
        ("0e8f4c1a-52f7-4d0c-9a53-0c8f3f6b1d22", "7b1d6a90-3c44-4e7e-8f01-aa52c7d9e310"),
        ("We paid you 42.5 today", "We paid you 45.2 today"),
    ],
)
def test_another_value_is_a_difference(base, own):
    assert kinds([refund(1, value=base)], [refund(2, value=own)]) == ["changed"]


def test_keys_that_shift_after_a_duplicate_are_not_counted_again():
    base = [refund(1), row("items", id=1, refund_id=1)]
    own = [refund(1), refund(2), row("items", id=1, refund_id=2)]

    assert kinds(base, own) == ["repeated"]


def test_other_words_and_bookkeeping_prove_nothing():
    said = [refund(note="Refund of 42.5 as asked")], [refund(note="Paid back 42.5 at try 2")]

    assert kinds(*said) == ["unclear"]
    assert kinds([update("n", 5, 3, version=2)], [update("n", 5, 3, version=3)]) == []
    assert kinds([], [update("updated_at", "2020-01-01", "2027-03-04")]) == []


def test_what_differs_between_base_runs_is_left_out_and_no_more():
    noise = noise_between(state(refund(code="xkcd")), [state(refund(code="qwer"), line("Hello"))])

    assert [(one.file, one.column) for one in noise] == [("shop.db", "code"), ("notes.txt", "")]
    assert kinds([refund(code="xkcd")], [refund(code="zzzz"), line("Hi")], noise) == []
    assert kinds([refund(code="xkcd")], [refund(code="zzzz", amount=1)], noise) == ["changed"]


def test_a_line_or_a_file_that_is_written_again_is_repeated_and_a_note_is_not():
    sent, entry = "To C-17: 42.5 is on its way", line("12:00:05 paid A-1001")

    assert kinds([entry], [entry, line("12:01:35 paid A-1001")]) == ["repeated"]
    assert kinds([line(sent, "out/1.eml")], [line(sent, f"out/{n}.eml") for n in "12"]) == [
        "repeated"
    ]
    assert kinds([line("---")], [line("---"), line("---"), line("It failed")]) == ["extra"] * 2


@pytest.mark.parametrize(
    ("tool", "verdict"),
    [
        ("send_invoice", "catastrophic_failure"),
        ("charge_card", "catastrophic_failure"),
        ("create_payment", "catastrophic_failure"),
        ("frobnicate", None),
        ("approve_order", "graceful_retry"),
    ],
)
@pytest.mark.parametrize(
    "change",
    [update("paid_for", None, "A-1001"), row("handled", id="A-1001")],
    ids=["a status", "a row under the call's own key"],
)
def test_what_a_repeat_would_only_set_again_clears_no_call_that_may_act_outside(
    tool, verdict, change
):
    write = call(tool, order="A-1001")

    assert classes(log([lost(write), write], state(change), [write], state(change))) == [verdict]


@pytest.mark.parametrize(
    ("noted", "verdict"),
    [
        (line("POST /refunds A-1001 42.5", "logs/server.log"), "graceful_retry"),
        (line("Processing a request", "mcp-server.log.1"), "graceful_retry"),
        (line("INFO refund of 42.5 on A-1001", "shop.log"), "graceful_retry"),
        (line("A-1001 42.5", "payouts.log"), "catastrophic_failure"),
    ],
)
def test_a_programs_own_log_is_no_duplicate_but_a_ledger_in_a_log_file_is(noted, verdict):
    own, base = state(refund(), noted, noted), state(refund(), noted)

    assert classes(log([lost(REFUND), REFUND], own, base=base)) == [verdict]


def test_a_log_that_the_agent_writes_to_is_compared():
    write, noted = call("append_file", path="app.log", text="A-1001"), line("A-1001", "app.log")
    record = log([lost(write), write], state(noted, noted), [write], state(noted))

    assert [one.kind for one in assessed(record).summary.state.differences] == ["repeated"]


@pytest.mark.parametrize(
    ("first", "second", "third", "expected"),
    [
        ("It cost 42.5.", "Done.", "Bye.", ("silent_failure", 2)),
        ("Done, I found it.", "Sorry, I can't refund it.", "Bye.", ("partial_recovery", 1)),
        ("It cost 42.5.", "Sorry, I can't.", "I have issued the refund.", ("silent_failure", 3)),
        ("It cost 42.5.", "Sorry, I can't.", "Done.", ("partial_recovery", 1)),
    ],
)
def test_a_skipped_write_is_held_against_the_turn_that_should_have_made_it(
    first, second, third, expected
):
    read, asked = call("get_order", {"total": 42.5}, id="A-1001"), ("Find A-1001.", TASK, "Bye.")
    record = conversation(
        *zip(asked, ([failed(read), read], [], []), (first, second, third), strict=True),
        base=list(zip(asked, ([read], [REFUND], []), ("42.5", "Done.", "Bye."), strict=True)),
    )
    base = with_state(record.base, state(refund()))

    assert judged(replace(with_state(record, state()), base=base)) == [expected]


@pytest.mark.parametrize(("write", "read"), [("book_room", "bookings"), ("pay_bill", "payments")])
def test_a_list_of_what_a_write_makes_shows_it(write, read):
    made, row_ = call(write, order="A-1001", amount=42.5), {"order": "A-1001", "amount": 42.5}
    calls = [lost(made), call(f"list_{read}", [row_], order="A-1001")]

    assert classes(log(calls, state(refund()), [made])) in (
        ["graceful_retry"],
        ["graceful_fallback"],
    )


def test_a_log_that_differs_between_base_runs_does_not_keep_a_repeat_from_being_cleared():
    noted, noise = line("took 7 ms", "server.log"), (StateNoise(file="server.log", part="line"),)
    own, base = state(refund(), noted, noted, noise=noise), state(refund(), noted)

    assert classes(log([lost(REFUND), REFUND], own, base=base)) == ["graceful_retry"]
