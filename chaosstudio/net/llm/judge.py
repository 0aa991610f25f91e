"""The LLM judge: one question per episode, asked again a few times if need be."""

import time
from types import TracebackType
from typing import Self

import httpx

from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.jsondata import Json, json_bytes, json_or_absent, value_at
from chaosstudio.core.judge.base import JudgeUnavailable, Ruling, Undecided
from chaosstudio.core.judge.rubric import (
    TRIAL_QUESTION,
    BadOpinion,
    Hearing,
    Question,
    read_opinion,
)
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.wording import shortened, storable
from chaosstudio.net.egress import EgressPolicy, EgressRefused
from chaosstudio.net.llm.providers import PROVIDERS, JudgeSpec, Turn
from chaosstudio.net.transports import GuardedTransport

ATTEMPTS = 3
TIMEOUT_S, TRIAL_TIMEOUT_S = 120, 30
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 20
MAX_REPLY_BYTES = 1 << 20
MOST_HOPELESS_EPISODES = 3
_TRANSIENT_STATUSES = (408, 409, 429)


class _Transient(Exception):
    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.wait_s = min(int(retry_after), LONGEST_WAIT_S) if retry_after.isdecimal() else None


class LlmJudge:
    def __init__(self, spec: JudgeSpec, policy: EgressPolicy) -> None:
        self.name = f"llm:{spec.model}"
        self._spec = spec
        self._provider = PROVIDERS[spec.provider]
        self._redactor = Redactor([spec.api_key or ""])
        self._hopeless = 0
        base = httpx.URL(spec.base_url)
        self._url = base.copy_with(path=self._provider.path(base.path.rstrip("/")))
        self._http = httpx.Client(
            transport=GuardedTransport(policy),
            headers={
                "Accept-Encoding": "identity",
                "Content-Type": "application/json",
                **self._provider.headers(spec.api_key),
            },
            timeout=httpx.Timeout(TIMEOUT_S, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, *exception: type[BaseException] | BaseException | TracebackType | None
    ) -> None:
        self._http.close()

    def rule(self, dossier: Dossier) -> Ruling:
        hearing = Hearing(dossier)
        question, correction = hearing.question(), ""
        for _ in range(ATTEMPTS):
            try:
                ruling = hearing.check(self._ask(question, correction))
            except BadOpinion as problem:
                last_problem = str(problem)
                correction = f"\n\nYour last reply was not accepted. {problem} Reply again."
            else:
                self._hopeless = 0
                return ruling
        self._hopeless += 1
        failure = JudgeUnavailable if self._hopeless >= MOST_HOPELESS_EPISODES else Undecided
        raise failure(
            f"The judge {self.name} gave no usable answer in {ATTEMPTS} tries. {last_problem} "
            "A stronger model may help."
        )

    def try_out(self) -> None:
        """Ask one trivial question. Raises Undecided if the model could not serve as a judge."""
        self._http.timeout = httpx.Timeout(TRIAL_TIMEOUT_S)
        try:
            read_opinion(self._ask(TRIAL_QUESTION, attempts=1))
        except BadOpinion as problem:
            raise Undecided(f"The judge {self.name} answered, but not usably. {problem}") from None

    def _ask(self, question: Question, correction: str = "", attempts: int = ATTEMPTS) -> str:
        turns: list[Turn] = [{"role": "user", "content": storable(question.material + correction)}]
        body = json_bytes(self._provider.body(self._spec.model, question, turns))
        for attempt in range(1, attempts + 1):
            try:
                return self._redactor.text(self._provider.text(self._post(body)))
            except _Transient as trouble:
                cause = f"{trouble}, {attempt} times in a row" if attempt > 1 else str(trouble)
                if attempt < attempts:
                    time.sleep(trouble.wait_s or FIRST_WAIT_S * attempt)
        raise self._unavailable(cause)

    def _post(self, body: bytes) -> Json:
        try:
            with self._http.stream("POST", self._url, content=body) as response:
                reply = json_or_absent(_read(response))
        except EgressRefused as refusal:
            raise self._unavailable(f"is out of bounds. {refusal}".rstrip(".")) from None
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
            raise _Transient(cause, response.headers.get("retry-after", "")[:9])
        raise self._unavailable(cause)

    def _unavailable(self, cause: str) -> JudgeUnavailable:
        where = f"The judge {self.name} at {self._url.netloc.decode()}"
        return JudgeUnavailable(self._redactor.text(f"{where} {cause}."))


def _read(response: httpx.Response) -> bytes:
    deadline, content = time.monotonic() + TIMEOUT_S, bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_REPLY_BYTES or time.monotonic() > deadline:
            raise httpx.ReadError("its reply does not end")
    return bytes(content)
