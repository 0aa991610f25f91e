"""The studio's REST API, as a benchmark uses it."""

import time

import httpx

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.data.jsondata import Json

JUDGING_TIMEOUT_S = 600


class StudioClient:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def request(self, method: str, path: str, body: Json = None) -> Json:
        try:
            response = self.http.request(method, f"/api/v1{path}", json=body)
        except httpx.TransportError as error:
            raise CommandFailed(f"The studio cannot be reached: {error}", 3) from None
        if response.is_error:
            raise CommandFailed(response.json()["error"]["message"], 3)
        return response.json()

    def post(self, path: str, body: Json = None) -> Json:
        return self.request("POST", path, body)

    def download(self, path: str) -> bytes:
        while (response := self.http.get(f"/api/v1{path}")).status_code == 202:
            time.sleep(0.05)
        return response.raise_for_status().content

    def start(self, url: str, *injections: Json, kind: str = "mcp") -> Json:
        """A chaos run of a new scenario, whose one target is named `shop`."""
        body = {"name": "Benchmark", "targets": [{"name": "shop", "kind": kind, "url": url}]}
        scenario = self.post("/scenarios", body)["id"]
        profile = self.post(
            "/profiles", {"scenario": scenario, "name": "Faults", "injections": injections}
        )
        return self.post("/runs", {"scenario": scenario, "profile": profile["id"]})

    def judged(self, run_id: str) -> Json:
        deadline = time.monotonic() + JUDGING_TIMEOUT_S
        while (run := self.request("GET", f"/runs/{run_id}"))["status"] == "scoring":
            if time.monotonic() > deadline:
                raise CommandFailed(f"The run {run_id} was not judged in time.", 3)
            time.sleep(0.05)
        return run
