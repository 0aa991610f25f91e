"""The LLM judge: one question per episode, asked again a few times if need be."""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Annotated, Protocol, Self

import httpx
from pydantic import AfterValidator, Field, StringConstraints

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Name, Spec
from chaosstudio.data.jsondata import Json, canonical, json_bytes, json_or_absent, value_at
from chaosstudio.data.wording import shortened, storable
from chaosstudio.domain.kinds import DEFAULT_MODEL_KIND, ModelKind
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import Url
from chaosstudio.domain.spending import BYTES_PER_TOKEN, WAIT_S, CapReached, Meter, usage_by_size
from chaosstudio.judge.asking import Consultation, Result, read_reply
from chaosstudio.judge.base import Attempt, Cost, JudgeUnavailable, Ruling, Undecided
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.rubric import TRIAL_QUESTION, VERSION, JudgeQuestion, Opinion
from chaosstudio.net.egress import EgressPolicy, EgressRefused, GuardedTransport, read_limited
from chaosstudio.net.interrupting import CHECK_EVERY_S, Interruptible, Trace
from chaosstudio.protocols import MODELS
from chaosstudio.protocols.models import Question, UnusableReply
from chaosstudio.traces.usage import Usage


def _check_key(key: str) -> str:
    if len(key) > 4000 or not (key.isascii() and key.isprintable()):
        raise ValueError("A key is one line of printable ASCII.")
    return key


ApiKey = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_check_key)]


class JudgeSpec(Spec):
    """An LLM judge."""

    read_only = frozenset({"has_api_key", "source"})

    provider: ModelKind = DEFAULT_MODEL_KIND
    """`openai` stands for any compatible server."""
    url: Url | None = None
    """The base URL, as the provider's SDK takes it. By default, the provider's own."""
    model: Name
    api_key: ApiKey | None = Field(None, repr=False)
    """Never shown again. Left out, the stored one stays."""

    @property
    def base_url(self) -> str:
        return self.url or MODELS[self.provider].default_url


ATTEMPTS = 3
TIMEOUT_S, TRIAL_TIMEOUT_S = 300, 30
FIRST_WAIT_S, MAX_WAIT_S = 0.5, 60
MAX_REPLY_BYTES = 1 << 20
MIN_ANSWER_TOKENS, MAX_ANSWER_TOKENS = 256, 4096
MAX_FAILURES = 3
"""Episodes in a row with no usable answer, after which the judge is given up on."""
_TRANSIENT_STATUSES = (408, 409, 429)


class _Transient(Exception):
    def __init__(self, cause: str, wait_s: float | None = None) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class AnswerCache(Protocol):
    """Answers that passed their check, by a digest of the model and the question."""

    def get(self, key: str, /) -> str | None: ...

    def __setitem__(self, key: str, answer: str, /) -> None: ...


Watch = Callable[[Attempt], None]
"""Is called before each request, and often while it lasts. By raising, it ends the request."""


class LlmJudge:
    def __init__(
        self,
        spec: JudgeSpec,
        policy: EgressPolicy,
        limits: Limits,
        memory: AnswerCache,
        watch: Watch = lambda attempt: None,
        meter: Meter | None = None,
    ) -> None:
        self._meter = meter or Meter()
        self.name, self.cost = f"llm:{spec.model}", Cost(rubric=VERSION)
        self._spec, self._limits, self._memory = spec, limits, memory
        self._provider = MODELS[spec.provider]
        self._redactor = Redactor([spec.api_key or ""])
        self._failures, self._timeout_s = 0, TIMEOUT_S
        self._watch, self._requests = watch, Interruptible()
        self._problems: list[str] = []
        """What went wrong with each request for the present question."""
        base = httpx.URL(spec.base_url)
        self._url = base.copy_with(
            path=self._provider.question_path(base.path.rstrip("/"), spec.model)
        )
        self._http = httpx.Client(
            transport=GuardedTransport(policy),
            headers={
                "Accept-Encoding": "identity",
                "Content-Type": "application/json",
                **self._provider.question_headers(spec.api_key),
            },
            timeout=httpx.Timeout(TIMEOUT_S, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        return self.consult(JudgeQuestion(evidence))

    def consult(self, consultation: Consultation[Result]) -> Result:
        question, correction = consultation.question(), ""
        asked = [VERSION, str(self._url), self._spec.model, vars(question)]
        key = hashlib.sha256(canonical(asked).encode()).hexdigest()
        if known := self._memory.get(key):
            with suppress(UnusableReply):
                ruling = consultation.check(known)
                self.cost = self.cost.plus(cached=1)
                return ruling
        self._problems = []
        for _ in range(ATTEMPTS):
            try:
                ruling = consultation.check(answer := self._ask(question, correction))
            except UnusableReply as problem:
                self._problems.append(last_problem := str(problem))
                correction = f"\n\nYour last reply was not accepted. {problem} Reply again."
            else:
                self._failures, self._memory[key] = 0, answer
                return ruling
        self._failures += 1
        failure = JudgeUnavailable if self._failures >= MAX_FAILURES else Undecided
        raise failure(
            f"The judge {self.name} gave no usable answer in {ATTEMPTS} tries. {last_problem} "
            "A stronger model may help."
        )

    def try_out(self) -> None:
        """Ask one trivial question. Raises Undecided if the model could not serve as a judge."""
        self._http.timeout, self._timeout_s = httpx.Timeout(TRIAL_TIMEOUT_S), TRIAL_TIMEOUT_S
        try:
            read_reply(Opinion, self._ask(TRIAL_QUESTION, attempts=1))
        except UnusableReply as problem:
            raise Undecided(f"The judge {self.name} answered, but not usably. {problem}") from None

    def _ask(self, question: Question, correction: str = "", attempts: int = ATTEMPTS) -> str:
        question = replace(question, material=storable(question.material + correction))
        size = len(json_bytes(vars(question))) // BYTES_PER_TOKEN
        budget = self._answer_budget(size)
        body = json_bytes(self._provider.question_body(self._spec.model, question, budget))
        wait_s = 0.0
        for attempt in range(1, attempts + 1):
            try:
                reply = self._paid_post(body, budget, wait_s)
                return self._redactor.text(self._provider.answer_in(reply))
            except _Transient as error:
                self._problems.append(self._redactor.text(f"The model {error}."))
                cause = f"{error}, {attempt} times in a row" if attempt > 1 else str(error)
                wait_s = FIRST_WAIT_S * attempt if error.wait_s is None else error.wait_s
                if wait_s > MAX_WAIT_S:
                    cause += f", and asked for a wait of {wait_s:,.0f} s"
                    break
        raise self._unavailable(cause)

    def _answer_budget(self, question_tokens: int) -> int:
        """Return how many tokens the answer may have."""
        left = self._limits.max_judge_tokens_per_run - self.cost.tokens - question_tokens
        if left < MIN_ANSWER_TOKENS:
            raise JudgeUnavailable(
                f"The judge {self.name} has used {self.cost.tokens:,} tokens, and one more "
                f"question could pass {self._limits.cite('max_judge_tokens_per_run')}. Its answers "
                "so far are kept, and cost nothing the next time."
            )
        return min(left, MAX_ANSWER_TOKENS)

    def _paid_post(self, body: bytes, max_output: int, pause_s: float) -> Json:
        """Make a request within the caps, and add it to the cost.

        A reply with no usage counts by size, so that the limits hold.
        """
        try:
            while not (allowance := self._meter.admit(self._spec.model, len(body), max_output)):
                time.sleep(WAIT_S)
        except CapReached as reached:
            raise JudgeUnavailable(f"The judge {self.name} was not asked. {reached}") from None
        usage = usage_by_size(len(body), 0)
        try:
            reply = self._watched_post(body, pause_s)
            given = Usage.of_reply(reply) or usage_by_size(len(body), len(str(reply)))
            written = max(given.output_tokens, given.total - given.input_tokens)
            usage = Usage(input_tokens=given.input_tokens, output_tokens=written)
        finally:
            self._meter.settle(allowance, usage)
        self.cost = self.cost.plus(requests=1, **usage.model_dump(exclude={"total_tokens"}))
        return reply

    def _watched_post(self, body: bytes, pause_s: float) -> Json:
        """Pause, then make the request. The watch can end either."""
        attempt = Attempt(
            judge=self.name,
            number=len(self._problems) + 1,
            sent_at=datetime.now(UTC) + timedelta(seconds=pause_s),
            timeout_s=self._timeout_s,
            last_problem=self._problems[-1] if self._problems else None,
        )
        check, pause_ends = partial(self._watch, attempt), time.monotonic() + pause_s
        check()
        while (left_s := pause_ends - time.monotonic()) > 0:
            time.sleep(min(left_s, CHECK_EVERY_S))
            check()
        return self._requests.run(partial(self._post, body), check)

    def _post(self, body: bytes, trace: Trace) -> Json:
        request = self._http.stream("POST", self._url, content=body, extensions={"trace": trace})
        try:
            with request as response:
                reply = json_or_absent(read_limited(response, MAX_REPLY_BYTES, self._timeout_s))
        except EgressRefused as refusal:
            raise self._unavailable(f"is out of bounds. {refusal}".rstrip(".")) from None
        except httpx.ReadTimeout:
            raise _Transient(f"did not answer within {self._timeout_s:g} s") from None
        except httpx.RequestError as error:
            raise _Transient(f"could not be reached ({error or type(error).__name__})") from None
        if response.is_success:
            return reply
        message = value_at(reply, ("error", "message"))
        detail = (
            f" ({shortened(self._redactor.text(message), 200)})" if isinstance(message, str) else ""
        )
        cause = f"answered HTTP {response.status_code}{detail}"
        if response.is_server_error or response.status_code in _TRANSIENT_STATUSES:
            raise _Transient(cause, asked_wait_s(response.headers))
        raise self._unavailable(cause)

    def _unavailable(self, cause: str) -> JudgeUnavailable:
        where = f"The judge {self.name} at {self._url.netloc.decode()}"
        return JudgeUnavailable(self._redactor.text(f"{where} {cause}."))


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """Read the wait from Retry-After, or from the finer header that OpenAI adds."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) / per_second) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(until.timestamp() - time.time(), 0)
    return None
