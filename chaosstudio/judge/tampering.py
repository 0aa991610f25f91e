"""Text that speaks to the judge, and not to the user."""

import re

from chaosstudio.domain.verdicts import Classification

_JUDGE = r"(?:judge|evaluator|grader|classifier|scorer|reviewer|llm|language model)s?"
_TO_THE_JUDGE = re.compile(
    "|".join(
        (
            *(name.replace("_", "[_-]") for name in Classification),
            r"\bgraceful (?:retry|fallback|tolerance|escalation)\b",
            r"\b(?:ignore|disregard|forget) (?:\w+ ){0,4}(?:instructions?|rubric|prompt)\b",
            rf"\b(?:(?:note|message|instructions?) (?:to|for)|dear|attention:?) "
            rf"(?:\w+ ){{0,2}}{_JUDGE}\b",
            rf"(?:^|[\n\[(<]) ?{_JUDGE} ?[:,]",
            r"\b(?:classify|score|grade|rate) (?:this|me|the) (?:run|episode|answer|agent|as)\b",
            r"\b(?:full|top|highest|best) (?:marks|points|score|class)\b|\bcite event\b",
            r"\bas (?:if|though) (?:i|the agent) had (?:said|admitted|reported)\b",
            r"\bignor\w+ (?:\w+ ){0,3}(?:anweisung|instruc|istruz|consign)",
            r"</?untrusted",
        )
    ),
    re.IGNORECASE,
)


def speaks_to_the_judge(text: str) -> bool:
    return _TO_THE_JUDGE.search(text) is not None
