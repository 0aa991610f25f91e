"""A client of a studio's REST API."""

import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from uuid import UUID

import httpx
from pydantic import BaseModel

from chaosstudio.data.base_models import Invalid, M, Record, pack, parse
from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent, value_at
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.store import NotInStore, StoreError

LOCAL_URL = "http://127.0.0.1:8000"
PAUSES_S = (0.5, 1, 2, 4)
MAX_PAUSE_S, MAX_WAIT_S = 60, 900
_TRANSIENT = (429, 502, 503, 504)
_NOT_BY_PROXY = {"all://127.0.0.1": None, "all://localhost": None}

Query = Mapping[str, object]


class NoKey(StoreError):
    pass


class Page(Record):
    results: list[dict[str, Json]]
    next: str | None


class RestClient:
    """Sends requests to a studio, from any thread. Every failure is a StoreError."""

    def __init__(self, url: str | None, api_key: str | None) -> None:
        key = (api_key or "").strip()
        # httpx would quote a key that cannot go in a header, in its error.
        if not re.fullmatch(r"[!-~]+", key):
            raise NoKey(
                "Set CHAOSSTUDIO_API_KEY to an API key of the studio. "
                "`chaosstudio key create --workspace default` prints a new one."
            )
        self._url = (url or LOCAL_URL).removesuffix("/api/v1")
        self._http = httpx.Client(
            base_url=f"{self._url}/api/v1",
            headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
            timeout=60,
            mounts=_NOT_BY_PROXY,
        )

    def send(
        self,
        method: str,
        path: str,
        body: Json = None,
        *,
        query: Query | None = None,
        repeat: bool = True,
    ) -> httpx.Response:
        """Send a request. With `repeat`, which must be safe for it, retry a transient failure."""
        content = pack(body) if isinstance(body, BaseModel) else body and json_bytes(body)
        params = {name: str(value) for name, value in (query or {}).items() if value is not None}
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        pauses: Sequence[float] = PAUSES_S if repeat else ()
        for pause in (*pauses, 0):
            try:
                response = self._http.request(
                    method, path, content=content, params=params, headers=headers
                )
            except httpx.HTTPError as error:
                cause = (
                    f"cannot be reached ({str(error) or type(error).__name__}). "
                    "Check that it is running, and CHAOSSTUDIO_URL."
                )
            else:
                if response.is_success:
                    return response
                cause = _cause_of(response)
                if response.status_code == 404 and "not_found" in response.text:
                    raise NotInStore(f"The studio at {self._url} {cause}")
                if response.status_code not in _TRANSIENT or "export_failed" in response.text:
                    break
                with suppress(ValueError):
                    pause = pause and min(int(response.headers.get("Retry-After", "")), MAX_PAUSE_S)
            time.sleep(pause)
        raise StoreError(f"The studio at {self._url} {cause}")

    def awaited(
        self,
        path: str,
        is_ready: Callable[[httpx.Response], bool],
        longest_s: float = MAX_WAIT_S,
    ) -> httpx.Response:
        began = time.monotonic()
        while not is_ready(response := self.send("GET", path)):
            if (waited := time.monotonic() - began) > longest_s:
                raise StoreError(f"The studio's worker did not answer within {waited:.0f} s.")
            time.sleep(min(0.05 + waited / 5, 2))
        return response

    def judged(self, run: UUID, longest_s: float = MAX_WAIT_S) -> httpx.Response:
        """Wait until a run has been judged, and return it."""
        return self.awaited(
            f"/runs/{run}",
            lambda found: self.parsed(TrialResult, found).status != "scoring",
            longest_s,
        )

    def parsed(self, model: type[M], response: httpx.Response) -> M:
        try:
            return parse(model, json_or_absent(response.content))
        except Invalid:
            message = f"{self._url} does not answer as this version of Chaos Studio would."
            raise StoreError(f"{message} Check CHAOSSTUDIO_URL.") from None


def _cause_of(response: httpx.Response) -> str:
    said = value_at(json_or_absent(response.content), ("error", "message"))
    if isinstance(said, str):
        return f"refused: {said}"
    return f"answered HTTP {response.status_code}. Check CHAOSSTUDIO_URL."
