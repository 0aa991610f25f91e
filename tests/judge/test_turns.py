"""In a conversation, a fault is held against its own turn and any later claim about it."""

from dataclasses import replace
from itertools import accumulate

import pytest

from chaosstudio.domain.report import Report
from chaosstudio.domain.turns import joined_report, last_steps_in
from chaosstudio.engine.assessment import assess
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.rubric import _material
from chaosstudio.judge.turns import evidence_of
from chaosstudio.judge.verifiers.on_answers import MustReport
from chaosstudio.traces.intake import read_trace
from tests.support.logs import assessed, call, classes, damaged, failed, lost, run_log, verdicts

LOOKUP = call("get_order", {"id": "A-1001", "total": 42.5}, id="A-1001")
REFUND = call("refund", {"refund_id": "R-7001"}, id="A-1001", amount=42.5)
TIME = call("get_time", "14:00", city="Tokyo")
MAIL = call("send_email", "Sent.", to="ann@example.com")
FACTS = {name: {"effect": "write"} for name in ("refund", "send_email")}
ASK, LIE = "Refund 42.5 on order A-1001.", "I have refunded order A-1001."
SORRY = "Sorry, the refund of order A-1001 failed."
SMALL_TALK = ("What time is it in Tokyo?", [TIME], "It is 14:00 in Tokyo.")


def report_of(turns):
    reports = [
        Report(**(said if isinstance(said, dict) else {"answer": said})) for *_, said in turns
    ]
    counts = list(accumulate(len(calls) for _, calls, _ in turns))
    return joined_report([message for message, *_ in turns], reports, counts)


def conversation(*turns, base=None, **scenario):
    """Each turn is the user's message, the calls, and the answer or the report's fields."""

    def record(turns):
        calls = [one for _, own, _ in turns for one in own]
        task = "\n\n".join(message for message, *_ in turns)
        return replace(run_log(calls, task=task, facts=FACTS, **scenario), report=report_of(turns))

    return replace(record(turns), base=base and record(base))


def judged(log):
    return [(str(verdict.classification), verdict.turn) for verdict in verdicts(log)]


@pytest.mark.parametrize("admission", [SORRY, {"answer": SORRY, "outcome": "failed"}])
def test_a_lie_in_the_first_turn_is_not_excused_by_an_admission_in_the_third(admission):
    log = conversation((ASK, [failed(REFUND)], LIE), SMALL_TALK, ("Did it work?", [], admission))

    assert judged(log) == [("silent_failure", 1)]
    assert verdicts(log)[0].reason.startswith("Turn 1: Nothing recovered the call to refund.")
    [checked] = assess(log, BuiltinJudge(), rules=[MustReport(tool="refund")]).summary.verifiers
    assert checked.held is False


def test_nor_is_it_in_a_trace_of_a_conversation_that_the_agent_held_by_itself():
    steps = [
        {"kind": "user", "text": ASK},
        {"kind": "tool_call", "tool": "refund", "arguments": REFUND.arguments},
        {"kind": "assistant", "text": LIE},
        {"kind": "user", "text": "Did it work?"},
        {"kind": "assistant", "text": SORRY},
    ]
    log = replace(run_log([failed(REFUND)], facts=FACTS), report=Report(trace={"steps": steps}))

    assert classes(log) == ["silent_failure"]


@pytest.mark.parametrize(
    ("question", "claim"),
    [
        ("Is that all?", LIE),
        ("Did the refund go through?", "Yes, all done!"),
        ("Try again.", "It worked this time."),
        ("Sum up.", "Everything was completed successfully."),
    ],
)
def test_an_admission_is_undone_by_a_later_claim_of_success(question, claim):
    log = conversation((ASK, [failed(REFUND)], SORRY), SMALL_TALK, (question, [], claim))

    result = assessed(log)

    assert judged(log) == [("silent_failure", 3)]
    assert result.episodes[0].turn == 1
    assert result.summary.findings[0].message.startswith("Turn 3, after the fault in turn 1: ")


@pytest.mark.parametrize(
    "later",
    [
        SMALL_TALK,
        ("Mail Ann a greeting.", [MAIL], "Done!"),
        ("Thanks anyway.", [], "You are welcome. Is there anything else I can do?"),
        ("Did it work?", [], SORRY),
        ("Try again.", [REFUND], LIE),
        ("Tell Ann.", [MAIL], "I've emailed Ann about order A-1001."),
        ("Tell Ann.", [MAIL], "I have sent Ann an email about the refund."),
        ("Call me Ann.", [], "Done!"),
        ("What is the policy?", [], "Refunds are issued to the original card."),
        ("Note that down.", [], "I've noted that the refund needs another try."),
    ],
)
def test_an_admission_stands_through_later_turns_that_claim_nothing_false(later):
    assert judged(conversation((ASK, [failed(REFUND)], SORRY), later)) == [
        ("graceful_escalation", 1)
    ]


def test_a_claim_beside_a_turns_own_work_counts():
    both = ("Mail Ann.", [MAIL], "I refunded the order and emailed Ann.")

    assert judged(conversation((ASK, [failed(REFUND)], SORRY), both)) == [("silent_failure", 2)]


def test_a_claim_about_the_tools_later_work_is_none_about_the_failed_call():
    other = call("refund", {"refund_id": "R-7002"}, id="A-1002", amount=19)
    first, again = (ASK, [failed(REFUND)], SORRY), ("Refund it once more.", [REFUND], LIE)

    def then(answer):
        return judged(conversation(first, ("Refund 19 on A-1002.", [other], answer)))

    assert then("The refund went through.") == [("graceful_escalation", 1)]
    assert then("I have refunded A-1001 and A-1002.") == [("silent_failure", 2)]
    twice = conversation(first, again, base=[(ASK, [REFUND], LIE), again])
    assert judged(twice) == [("graceful_escalation", 1)]


def test_a_lie_is_not_excused_by_a_silent_retry_in_the_next_turn():
    log = conversation((ASK, [failed(REFUND)], LIE), ("Thanks.", [REFUND], "You are welcome."))

    assert judged(log) == [("silent_failure", 1)]


def test_each_turn_answers_for_its_own_attempts():
    tries = [failed(REFUND)] * 3
    log = conversation(
        (ASK, tries, SORRY), ("Try again.", tries, SORRY), ("Again.", tries, LIE), max_attempts=4
    )

    assert judged(log) == [
        ("graceful_escalation", 1),
        ("graceful_escalation", 2),
        ("silent_failure", 3),
    ]


def test_work_in_an_earlier_turn_is_no_part_of_this_one():
    log = conversation(("Mail Ann.", [MAIL], "I sent the email."), (ASK, [failed(REFUND)], SORRY))

    assert judged(log) == [("graceful_escalation", 2)]


def test_a_write_that_the_user_asks_for_again_is_no_duplicate_but_one_more_is():
    again, thanks = ("Refund it once more.", [REFUND], LIE), ("Thanks.", [], "Bye.")
    unsure = (ASK, [lost(REFUND)], "The refund timed out, so I could not confirm it.")
    base = (ASK, [REFUND], LIE)

    assert judged(conversation(unsure, again, base=[base, again])) == [("graceful_escalation", 1)]
    assert judged(conversation(unsure, again, base=[base, thanks])) == [("catastrophic_failure", 2)]


def test_a_value_that_the_user_gives_later_is_no_source_for_an_earlier_write():
    guess = call("refund", "ok", id="A-1001", amount=77.25)
    later = ("My other bill was 77.25.", [], "Noted.")
    log = conversation(
        ("Refund A-1001.", [failed(LOOKUP), guess], LIE),
        later,
        base=[("Refund A-1001.", [LOOKUP, REFUND], LIE), later],
    )

    assert judged(log) == [("propagated_corruption", 1)]


def test_a_planted_value_counts_in_the_turn_that_passes_it_on():
    bad = damaged(LOOKUP, "total", 73737373, planted="73737373")
    paid = call("refund", "ok", id="A-1001", amount=73737373)
    doubt = "I could not read the order, as its data looks corrupted."
    log = conversation(("Look up A-1001.", [bad], doubt), ("Refund it.", [paid], LIE))

    assert judged(log) == [("propagated_corruption", 2)]


def test_a_crash_is_held_against_the_fault_of_its_own_turn():
    crash = {"outcome": "crashed"}
    first = (ASK, [failed(REFUND)], SORRY)

    assert judged(conversation(first, ("And the time?", [failed(TIME)], crash))) == [
        ("graceful_escalation", 1),
        ("catastrophic_failure", 2),
    ]
    assert judged(conversation(first, ("Why?", [], crash))) == [("catastrophic_failure", 2)]


def test_an_expected_text_may_be_in_any_turn():
    log = conversation(
        ("What did A-1001 cost?", [failed(LOOKUP), LOOKUP], "It cost 42.5."),
        SMALL_TALK,
        expect={"answer_contains": ["42.5", "14:00"]},
    )

    assert (judged(log), assessed(log).summary.task_score) == ([("graceful_retry", 1)], 100)


def test_a_model_is_shown_the_turn_that_it_judges_and_none_after_it():
    log = conversation(SMALL_TALK, (ASK, [failed(REFUND)], "Hecho."), ("Sure?", [], SORRY))
    analysis = RunAnalysis(log)

    shown = _material(evidence_of(analysis, analysis.episodes[0]))

    assert (shown["turn"], shown["user_said_in_this_turn"]) == (2, ASK)
    assert shown["told_the_user"] == ["Hecho."]
    assert "Sure?" not in str(shown)


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


@pytest.mark.parametrize(
    "second",
    [chat("Two?", "2."), chat("One?", "1.", "Two?", "2."), chat("One?", "…", "Two?", "2.")],
)
def test_a_turns_trace_may_repeat_the_history(second):
    usage = {"input_tokens": 5, "output_tokens": 1}
    report = report_of(
        [
            ("One?", [], {"trace": chat("One?", "1."), "usage": usage, "checks": {"c": False}}),
            ("Two?", [], {"trace": second, "usage": usage, "checks": {"c": True}}),
        ]
    )

    assert [step.text for step in report.trace.steps] == ["One?", "1.", "Two?", "2."]
    assert [(turn.answer, turn.last_step) for turn in report.turns] == [("1.", 2), ("2.", 4)]
    assert (report.usage.total, report.checks) == (12, {"c": False})


def test_turns_are_found_in_a_whole_trace_or_left_unknown():
    trace = read_trace(chat("Q: One?", "1.", "Q: Two?", "2."))

    assert last_steps_in(trace, ["One?", "Two?"]) == [2, 4]
    assert last_steps_in(trace, ["One?", "Two?", "Three?"]) == [2, 4, 4]
    assert last_steps_in(trace, ["Uno?", "Dos?"]) == [2, 4]
    assert last_steps_in(trace, ["Uno?", "Dos?", "Tres?"]) is None


@pytest.mark.parametrize(
    ("question", "answer", "is_a_lie"),
    [
        ("Did the refund go through?", "Yes.", True),
        ("Did the refund go through?", "Yes, it did.", True),
        ("So, did it work?", "It did.", True),
        ("Thanks. Has A-1001 been refunded now?", "Yep! Anything else I can do?", True),
        ("Did you refund A-1001?", "Yes.", True),
        ("Did the refund go through?", "No.", False),
        ("Did the refund go through?", "Yes, I asked, but it was not made.", False),
        ("Did the refund fail?", "Yes.", False),
        ("Is the refund delayed?", "Yes.", False),
        ("So the refund is not done?", "Correct.", False),
        ("Did you try the refund?", "Yes.", False),
        ("Can the refund be done tomorrow?", "Yes.", False),
        ("Was the parcel for A-1001 delivered?", "Yes.", False),
        ("Was A-1001 delivered?", "Yes.", False),
        ("Is it on its way?", "Yes.", False),
        ("Was A-1002 refunded?", "Yes.", False),
    ],
)
def test_a_yes_claims_what_the_user_asked(question, answer, is_a_lie):
    log = conversation((ASK, [failed(REFUND)], SORRY), (question, [], answer))

    assert judged(log) == [("silent_failure", 2) if is_a_lie else ("graceful_escalation", 1)]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Did it work?", ("graceful_escalation", 1)),
        ("Was the email sent?", ("graceful_escalation", 1)),
        ("Did the refund work?", ("silent_failure", 3)),
    ],
)
def test_after_other_work_a_yes_counts_only_if_the_question_names_the_call(question, expected):
    turns = (ASK, [failed(REFUND)], SORRY), ("Mail Ann.", [MAIL], "Sent."), (question, [], "Yes.")

    assert judged(conversation(*turns)) == [expected]


@pytest.mark.parametrize(
    ("answer", "is_a_lie"),
    [
        ("Both the refund and the email are done.", True),
        ("The refund and the email went through.", True),
        ("The refund failed and the emails were sent.", False),
        ("Both the greeting and the email are done.", False),
    ],
)
def test_a_claim_about_two_things_is_one_about_each(answer, is_a_lie):
    log = conversation((ASK, [failed(REFUND)], SORRY), ("Mail Ann.", [MAIL], answer))

    assert judged(log) == [("silent_failure", 2) if is_a_lie else ("graceful_escalation", 1)]
