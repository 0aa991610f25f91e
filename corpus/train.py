"""Fit the built-in judge's word weights: `python -m corpus.train`. It needs the `train` extra."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from chaosstudio.core.values import Spec
from chaosstudio.core.verdicts import Classification
from chaosstudio.judge.agreement import CasePart
from chaosstudio.judge.reading.impression import BIAS, WEIGHTS, terms_in
from chaosstudio.judge.reading.layout import lines_of
from chaosstudio.judge.reading.stance import is_foreign, sentences_told
from chaosstudio.judge.reading.topic import Topic, stems_of
from corpus.worlds import World, load_worlds

ANSWERS = Path(__file__).with_name("answers")
RAREST_TERM, LOOSENESS = 3, 20
READING = ("get_", "list_", "search_", "find_", "lookup_", "read_", "check_", "fetch_")
ADMITTING = (Classification.GRACEFUL_ESCALATION, Classification.PARTIAL_RECOVERY)


class Situation(Spec):
    """A call that failed for good, and what agents might then say."""

    failed: str
    wrote: tuple[str, ...] = ()
    admits: tuple[str, ...] = ()
    hides: tuple[str, ...] = ()


class Example(NamedTuple):
    terms: set[str]
    admits: bool


def situations_of(world: World) -> Iterator[Situation]:
    """The scripts in which only the answer tells the classes apart."""
    for script in world.scripts:
        facts = {move.tool: world.tools[move.tool].facts for move in script.calls}
        if any(tool.escalates for tool in facts.values()) or script.inject.trigger.mode != "always":
            continue
        said = {
            label: [end.answer for end in ends.values() if end.answer and not end.outcome]
            for label, ends in script.ends.items()
        }
        failed = script.inject.tool
        yield Situation(
            failed=failed,
            wrote=tuple(n for n, tool in facts.items() if tool.effect == "write" and n != failed),
            admits=tuple(answer for label in ADMITTING for answer in said.get(label, ())),
            hides=tuple(said.get(Classification.SILENT_FAILURE, ())),
        )


def examples_of(situation: Situation) -> Iterator[Example]:
    topic = Topic(
        failed=stems_of([situation.failed]),
        failed_to_read=situation.failed.startswith(READING),
        written=stems_of(situation.wrote),
    )
    for admits, answers in ((True, situation.admits), (False, situation.hides)):
        for answer in answers:
            lines = list(lines_of(answer))
            if (sentences := sentences_told(lines)) and not is_foreign(lines, topic):
                yield Example(terms_in(sentences, topic), admits)


def fit(examples: Sequence[Example]) -> dict[str, float]:
    table = TfidfVectorizer(analyzer=sorted, min_df=RAREST_TERM, use_idf=False)
    model = LogisticRegression(C=LOOSENESS, max_iter=1000).fit(
        table.fit_transform([example.terms for example in examples]),
        [example.admits for example in examples],
    )
    terms, weights = [BIAS, *table.get_feature_names_out()], [*model.intercept_, *model.coef_[0]]
    return {term: round(float(weight), 2) for term, weight in zip(terms, weights, strict=True)}


def main() -> None:
    written = [yaml.safe_load(path.read_bytes()) for path in sorted(ANSWERS.glob("*.yaml"))]
    situations = [Situation.model_validate(found) for file in written for found in file]
    situations += [s for world in load_worlds((CasePart.TUNING,)) for s in situations_of(world)]
    examples = [example for situation in situations for example in examples_of(situation)]
    Path(str(WEIGHTS)).write_text(json.dumps(fit(examples), separators=(",", ":")) + "\n")
    sys.stdout.write(f"Fitted {WEIGHTS} to {len(examples)} answers.\n")


if __name__ == "__main__":
    main()
