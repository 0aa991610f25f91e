"""`--judge TARGET`: the scenario's own model settles what the built-in judge leaves open.

The model is called from this process, straight at the target's URL. So its calls meet no fault
and are in no record, and its key never reaches a studio. They count towards the caps.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import MAX_ITEMS, Invalid, parse
from chaosstudio.data.wording import did_you_mean, listed, shortened, storable
from chaosstudio.domain.events import Event, Upstream
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.spending import Meter
from chaosstudio.engine.assessment import assess
from chaosstudio.engine.executor import ExperimentAborted
from chaosstudio.engine.file.setup import Setup
from chaosstudio.judge.base import Ruling, Undecided
from chaosstudio.judge.chained import ChainedJudge, ModelAnswer, ModelAnswers
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.rubric import JudgeQuestion
from chaosstudio.net.egress import LOCAL_POLICY
from chaosstudio.net.llm_judge import AnswerCache, JudgeSpec, LlmJudge
from chaosstudio.protocols import MODELS
from chaosstudio.proxy.headers import KEY_HEADERS

MAX_REPLY_LENGTH = 100_000


class BadJudgeOption(Exception):
    """The option names nothing that could judge. The message gives the remedy."""


class _KeptQuestion(JudgeQuestion):
    """A question that remembers the reply that passed its check."""

    reply = ""

    def check(self, answer: str) -> Ruling:
        ruling = super().check(answer)
        self.reply = answer
        return ruling


class TargetModel(LlmJudge):
    """The LLM judge of one run, which sends a target's headers and keeps the model's answers."""

    def __init__(
        self,
        spec: JudgeSpec,
        headers: Mapping[str, str],
        setup: Setup,
        memory: AnswerCache,
        meter: Meter,
    ) -> None:
        super().__init__(spec, LOCAL_POLICY, setup.limits, memory, meter=meter)
        self._http.headers.update(headers)
        self._redactor = Redactor([*setup.secrets, spec.api_key or ""])
        self._answers: list[ModelAnswer] = []

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        episode = evidence.episode.first.seq
        try:
            ruling = self.consult(question := _KeptQuestion(evidence))
        except Undecided as cause:
            self._answers.append(ModelAnswer(episode=episode, problem=storable(str(cause))))
            raise
        reply = storable(question.reply)[-MAX_REPLY_LENGTH:]  # A model's thoughts come first.
        self._answers.append(ModelAnswer(episode=episode, reply=reply))
        return ruling

    def answers_about(self, record: RunRecord) -> ModelAnswers:
        """Asks about each episode that the built-in judge leaves open, for a studio to check."""
        assess(record, ChainedJudge(lambda: nullcontext(self)))
        answers = tuple(self._answers[:MAX_ITEMS])
        return ModelAnswers(model=self._spec.model, answers=answers, cost=self.cost)


class TargetJudge:
    """The option, as `TARGET` or `TARGET:MODEL`. Raises BadJudgeOption."""

    def __init__(self, setup: Setup, option: str) -> None:
        name, colon, model = option.partition(":")
        self._setup, self._target, self._model = setup, _model_target(setup, name), model.strip()
        if colon and not self._model:
            raise BadJudgeOption("Name a model after the colon, or leave the colon out.")
        try:
            self._spec(self._model or "unknown")
        except Invalid as problem:
            raise BadJudgeOption(f"The target '{name}' cannot judge. {problem}") from None

    def opener(self, base_run: Sequence[Event], meter: Meter) -> Callable[[], TargetModel]:
        """Return a function that opens the model. Raises ExperimentAborted if it has no name."""
        spec = self._spec(self._model or self._model_in(base_run))
        headers, memory = self._target.headers or {}, dict[str, str]()
        return partial(TargetModel, spec, headers, self._setup, memory, meter)

    def _spec(self, model: str) -> JudgeSpec:
        """Describe the model. A key in the target's headers replaces the agent's."""
        target, environ = self._target, self._setup.environ_with(self._setup.file.agent.env)
        has_own_key = KEY_HEADERS.intersection(map(str.lower, target.headers or ()))
        base, mark, query = target.address.partition("?")
        provider = MODELS[target.kind]
        fields = {
            "provider": target.kind,
            "url": provider.question_url(base.removesuffix("/"), environ) + mark + query,
            "model": model,
            "api_key": None if has_own_key else provider.key_in(environ, target.address),
        }
        return parse(JudgeSpec, fields)

    def _model_in(self, base_run: Sequence[Event]) -> str:
        """Return the name of the model that answered the agent most often."""
        name = self._target.name
        used = Counter(
            event.start.tool
            for event in base_run
            if event.start.target == name
            and event.outcome
            and event.outcome.upstream is Upstream.OK
        )
        if not used:
            cause = f"No model at '{name}' answered the agent in the base run"
        elif MASKED.search(model := used.most_common(1)[0][0]):
            cause = "The name of the agent's model is redacted in the record"
        else:
            return shortened(model, 200)
        raise ExperimentAborted(
            f"{cause}, so --judge does not know which to ask. Give `--judge {name}:MODEL`."
        )


def _model_target(setup: Setup, name: str) -> Target:
    models = {t.name: t for t in setup.targets if t.kind in MODEL_KINDS}
    if name in models:
        return models[name]
    kinds = listed(MODEL_KINDS, "or")
    advice = f"Add the agent's model to scenario.targets, with the kind {kinds}."
    hint = did_you_mean(name, models) if models else advice
    if kind := setup.scenario.kinds.get(name):
        raise BadJudgeOption(f"The target '{name}' is no model: its kind is {kind}. {hint}")
    raise BadJudgeOption(f"The scenario has no target '{shortened(name)}'. {hint}")
