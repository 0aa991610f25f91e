"""The built-in judge first, and a model only for the episodes that it leaves open.

With `chaosstudio run --judge`, only the runner can reach the model, and the studio gives the
verdicts. So the runner asks the model and sends its answers, and the studio checks each against
its own reading of the record, as if it had asked by itself.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from chaosstudio.data.base_models import MAX_ITEMS, Name, Prose, Spec
from chaosstudio.data.wording import listed
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.judge.asking import Consultation, Result
from chaosstudio.judge.base import Cost, Judge, JudgeUnavailable, Ruling, Unclear, Undecided
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.rubric import JudgeQuestion
from chaosstudio.protocols.models import UnusableReply

OpenModel = Callable[[], AbstractContextManager[Judge]]


class ChainedJudge:
    """Judges one run, as a context manager. The model is opened when it is first needed."""

    def __init__(self, open_model: OpenModel) -> None:
        self._builtin, self._open_model, self._opened = BuiltinJudge(), open_model, ExitStack()
        self._model: Judge | None = None
        self._outage: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    @property
    def name(self) -> str:
        """`builtin`, or `builtin, llm:MODEL` once the model has been asked."""
        return ", ".join(judge.name for judge in (self._builtin, self._model) if judge)

    @property
    def cost(self) -> Cost | None:
        return self._model.cost if self._model else None

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        try:
            return replace(self._builtin.rule(evidence), judged_by=self._builtin.name)
        except Unclear:
            return self._ask_the_model(evidence)

    def consult(self, prompt: Consultation[Result]) -> Result:
        return self._builtin.consult(prompt)

    def _ask_the_model(self, evidence: EpisodeEvidence) -> Ruling:
        if self._outage:
            raise Undecided(self._outage)
        self._model = model = self._model or self._opened.enter_context(self._open_model())
        try:
            return replace(model.rule(evidence), judged_by=model.name)
        except JudgeUnavailable as cause:
            # Passed on as it is, it would also stop the built-in judge for the rest of the run.
            self._outage = str(cause)
            raise Undecided(self._outage) from None


class ModelAnswer(Spec):
    """What came of asking a model about one episode."""

    episode: int = Field(ge=1, le=2**31 - 1)
    """The `seq` of its first event."""
    reply: Prose = ""
    """The model's own text."""
    problem: Prose = ""
    """In place of a reply, why there is none."""

    @model_validator(mode="after")
    def _check_one_of_the_two(self) -> Self:
        if bool(self.reply) == bool(self.problem):
            raise ValueError("Give either a reply or a problem.")
        return self


class ModelAnswers(Spec):
    """What a runner's model said about the episodes that the built-in judge left open."""

    model: Name
    answers: tuple[ModelAnswer, ...] = Field(max_length=MAX_ITEMS)
    cost: Cost | None = None


class RecordedModel:
    """A judge that replays a model's earlier replies, and checks each against the record."""

    def __init__(self, given: ModelAnswers) -> None:
        self.name, self.cost = f"llm:{given.model}", given.cost
        self._answers = {answer.episode: answer for answer in given.answers}

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        question = JudgeQuestion(evidence)
        if (answer := self._answers.get(evidence.episode.first.seq)) is None:
            raise Undecided(f"The judge {self.name} was not asked about it. Run the agent again.")
        if answer.problem:
            raise Undecided(f"{answer.problem} Run the agent again, or override the verdict.")
        try:
            return question.check(answer.reply)
        except UnusableReply as problem:
            raise Undecided(
                f"The answer of the judge {self.name} does not fit the record. {problem}"
            ) from None

    def consult(self, prompt: Consultation[Result]) -> Result:
        raise Undecided(f"The judge {self.name} was asked only about episodes.")


def judge_option_advice(scenario: ScenarioSpec) -> str:
    """The sentence that tells the user how to have a model settle unclear episodes."""
    lead = "To have a model settle what the built-in judge left open,"
    commands = "`chaosstudio run` or `explore`"
    if options := [f"`--judge {t.name}`" for t in scenario.targets if t.kind in MODEL_KINDS]:
        return f"{lead} give {listed(options[:3], 'or')} to {commands}."
    kinds = listed(MODEL_KINDS, "or")
    return f"{lead} add a target of the kind {kinds}, and give `--judge TARGET` to {commands}."
