"""Reading a "Yes." as the claim that the user's question spelt out."""

import re
from collections.abc import Set

from chaosstudio.data.wording import word_set
from chaosstudio.judge.disclosure import phrases
from chaosstudio.judge.disclosure.statements import RESULTS, Answer, Meaning
from chaosstudio.judge.sources.values import Value, values_in, word_values

_YES = re.compile(
    r"\W*(?:yes|yep|yeah|correct|indeed|absolutely|"
    r"(?:it|they|i|we) (?:did|has|have|is|are|was|were)\W*$)"
)
_OPEN = re.compile(
    r"\b(?:can|could|will|would|shall|should|may|must|why|how|what|when|tr[yi]\w*)\b"
)
"""A question with one of these does not ask whether something has been done."""
_WENT_WELL = phrases.any_of(
    r"work(?:ed)?|succeed(?:ed)?|successful(?:ly)?|(?:go|gone|went|come|came) through|managed?",
    r"done|completed?|finished|processed|issued|made|applied|saved|handled|sorted|taken care of",
)
"""Words that fit any call. "Was it delivered?" may be about something else."""
_IRREGULAR = {"buy": "bought", "pay": "paid", "send": "sent", "write": "written"}
_SMALL_WORDS = word_values(word_set("actually already definitely did now ok okay really sure yet"))


def yes_to(message: str, answer: Answer, verb: str, own: Set[Value]) -> str | None:
    """Return the user's question if it asks whether a call worked, and the answer is a plain yes.

    `own` is the words and values of the call. A question with any others is about something else.
    """
    is_positive = all(one.meaning in (*RESULTS, Meaning.PLAN) for one in answer.statements)
    if not (answer.sentences and _YES.match(answer.sentences[0].plain) and is_positive):
        return None
    questions = [one.plain for one in Answer(message).sentences if one.plain.endswith("?")]
    if len(questions) != 1 or _OPEN.search(questions[0]) or phrases.NEGATION.search(questions[0]):
        return None
    past = _IRREGULAR.get(verb, rf"{re.escape(verb)}\w?e?d")
    its_verb = rf"|\b(?:(?<=did you ){re.escape(verb)}|{past})\b" if verb else ""
    rest, asks_if_done = re.subn(_WENT_WELL.pattern + its_verb, " ", questions[0])
    is_only_about_it = values_in(rest) <= {*own, *_SMALL_WORDS}
    return questions[0] if asks_if_done and is_only_about_it else None
