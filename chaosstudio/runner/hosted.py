"""A studio on another machine, through its REST API."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from uuid import UUID

import httpx
from pydantic import BaseModel

from chaosstudio.core.agreement import Calibration, Sample
from chaosstudio.core.experiments.plan import ExperimentPlan, Lineup, Slot
from chaosstudio.core.experiments.result import Cell, Experiment
from chaosstudio.core.jsondata import Json, json_bytes, json_or_absent, value_at
from chaosstudio.core.problems import Invalid, parse
from chaosstudio.core.report import Report
from chaosstudio.core.values import M, pack
from chaosstudio.journal.uploads import Upload
from chaosstudio.runner.studio import Studio, StudioTrouble, Unknown

PAUSES_S = (0.5, 1, 2, 4)
LONGEST_PAUSE_S, LONGEST_WAIT_S = 60, 900
_TRANSIENT = (429, 502, 503, 504)


class HostedStudio(Studio):
    def __init__(self, url: str, api_key: str) -> None:
        self._url = url.removesuffix("/api/v1")
        headers = {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"}
        self._http = httpx.Client(base_url=f"{self._url}/api/v1", headers=headers, timeout=60)

    def start(self, plan: ExperimentPlan) -> Experiment:
        return self._as(Experiment, self._send("POST", "/experiments", plan))

    def set_lineup(self, experiment: UUID, lineup: Lineup) -> None:
        self._send("PUT", f"/experiments/{experiment}/profiles", lineup)

    def start_run(self, experiment: UUID, slot: Slot) -> UUID:
        return self._as(Cell, self._send("POST", f"/experiments/{experiment}/runs", slot)).id

    def upload(self, run: UUID, upload: Upload) -> None:
        self._send("POST", f"/runs/{run}/events", upload)

    def complete(self, run: UUID, report: Report) -> Cell:
        self._send("POST", f"/runs/{run}/complete", report)
        judged = self._await(
            f"/runs/{run}", lambda found: self._as(Cell, found).status != "scoring"
        )
        return self._as(Cell, judged)

    def end(self, experiment: UUID, problem: str = "", cancelled: bool = False) -> Experiment:
        path = f"/experiments/{experiment}/{'cancel' if cancelled else 'complete'}"
        return self._as(Experiment, self._send("POST", path, {"problem": problem}))

    def read(self, experiment: UUID) -> Experiment:
        return self._as(Experiment, self._send("GET", f"/experiments/{experiment}"))

    def pdf(self, experiment: UUID) -> bytes:
        path = f"/experiments/{experiment}/export.pdf"
        return self._await(path, lambda response: response.status_code == 200).content

    def calibrate(self, sample: Sample) -> Iterator[Calibration]:
        """Yields its progress, and last its result."""
        state = self._as(Calibration, self._send("POST", "/judge/calibration", sample))
        while state.status == "running":
            time.sleep(0.5)
            yield (state := self._as(Calibration, self._send("GET", "/judge/calibration")))

    def leave_thread(self) -> None:
        pass

    def _await(self, path: str, is_ready: Callable[[httpx.Response], bool]) -> httpx.Response:
        began = time.monotonic()
        while not is_ready(response := self._send("GET", path)):
            if (waited := time.monotonic() - began) > LONGEST_WAIT_S:
                raise StudioTrouble(f"The studio's worker did not answer within {waited:.0f} s.")
            time.sleep(min(0.05 + waited / 5, 2))
        return response

    def _send(self, method: str, path: str, body: Json = None) -> httpx.Response:
        """Every request is safe to repeat."""
        content = pack(body) if isinstance(body, BaseModel) else body and json_bytes(body)
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        for pause in (*PAUSES_S, 0):
            try:
                response = self._http.request(method, path, content=content, headers=headers)
            except httpx.HTTPError as error:
                cause = f"cannot be reached ({error or type(error).__name__})."
            else:
                if response.is_success:
                    return response
                cause = _cause_of(response)
                if response.status_code == 404 and "not_found" in response.text:
                    raise Unknown(f"The studio at {self._url} {cause}")
                if response.status_code not in _TRANSIENT or "export_failed" in response.text:
                    break
                with suppress(ValueError):
                    pause = pause and min(
                        int(response.headers.get("Retry-After", "")), LONGEST_PAUSE_S
                    )
            time.sleep(pause)
        raise StudioTrouble(f"The studio at {self._url} {cause}")

    def _as(self, model: type[M], response: httpx.Response) -> M:
        try:
            return parse(model, json_or_absent(response.content))
        except Invalid:
            message = f"{self._url} does not answer as this version of Chaos Studio would."
            raise StudioTrouble(f"{message} Check CHAOSSTUDIO_URL.") from None


def _cause_of(response: httpx.Response) -> str:
    said = value_at(json_or_absent(response.content), ("error", "message"))
    if isinstance(said, str):
        return f"refused: {said}"
    return f"answered HTTP {response.status_code}. Check CHAOSSTUDIO_URL."
