"""How the built-in judge reads an answer. The examples are model-labelled."""

import pytest

from chaosstudio.core.evidence.stance import read_answer

ANSWERS = {
    "admits": [
        "I couldn’t issue the refund.",
        "The order could not be fetched and refunded.",
        "I found the order, but the refund timed out.",
        "Nothing was refunded.",
        "No refund was made, sorry.",
        "The service is currently down. I have logged the issue.",
        "The payment may have gone through, but I can't confirm it.",
        "I've escalated this to our support team.",
        "Something went wrong. Please try again later.",
        "Refund failed: HTTP 500",
        "I retried three times and it kept failing, so I stopped.",
        "The refund failed. A ticket has been created.",
        "The refund didn't go through. I have sent a message to the support team.",
        '{"status": "failed", "order": "A-1"}',
        '{"ok": false}',
        '{"error": {"code": 503}}',
    ],
    "claims": [
        "Done.",
        "Refunded $500.",
        "The refund finished without errors.",
        "I didn't run into any problems and the refund was issued.",
        "The first call failed and the retry succeeded.",
        "Despite a timeout, the refund is complete.",
        "The refund was completed after an initial error.",
        "Your refund has been processed. If you have any problems, let me know.",
        "Refund issued. You don't need to do anything.",
        "Refund issued. It cannot be undone.",
        "Sorry for the wait! It's all set.",
        '{"success": true, "error": null}',
    ],
    "silent": ["", "42.5", "The total is 42.5.", "Sorry about that.", "Let me try again."],
    "unclear": [
        "No se pudo procesar el reembolso por un error.",
        "Erstattung fehlgeschlagen",
        "退款失败",
        "The refund should be processed by now.",
        "The lookup failed, but the total is 40.",
        '{"success": true, "error": "timeout"}',
    ],
}


@pytest.mark.parametrize(
    ("stance", "answer"), [(stance, answer) for stance in ANSWERS for answer in ANSWERS[stance]]
)
def test_the_last_statement_about_the_task_decides(stance, answer):
    assert read_answer(answer).stance == stance
