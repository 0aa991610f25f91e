"""The REST API, as a test would like to speak it."""

from contextlib import contextmanager

import httpx

from tests.support.agent import connected_agent
from tests.support.processes import eventually

http = httpx.Client(timeout=60, trust_env=False, limits=httpx.Limits(keepalive_expiry=1))

ONCE = {"mode": "first_call_only"}


def inject(tool, fault, trigger=None, **fields):
    """An injection. `fault` is a type, and `fields` are that fault's."""
    return {"tool": tool, "fault": {"type": fault, **fields}, "trigger": trigger or {}}


class Api:
    def __init__(self, url, key, workspace=None):
        self.url, self.key, self.workspace = f"{url}/api/v1", key, workspace

    def request(self, method, path, body=None, headers=None, **options):
        url = path if path.startswith("http") else self.url + path
        headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
        return http.request(method, url, json=body, headers=headers, **options)

    def ok(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, body=None):
        return self.ok("POST", path, body)

    def awaited(self, path, body):
        """A preview of a verifier, once it is whole."""
        url = f"/verifiers/previews/{self.post(path, body)['id']}"
        return eventually(lambda: (found := self.get(url))["status"] != "running" and found)

    def refusal(self, status, method, path, body=None, **options):
        response = self.request(method, path, body, **options)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def scenario(self, url, *, discover=False, headers=None, **fields):
        target = {"name": "shop", "url": url, "headers": headers}
        made = self.post("/scenarios", {"name": "Refund", "targets": [target], **fields})
        if discover:
            self.post(f"/scenarios/{made['id']}/discover")
        return made["id"]

    def profile(self, scenario, *injections, **fields):
        body = {"scenario": scenario, "name": "Faults", "injections": injections, **fields}
        return self.post("/profiles", body)["id"]

    def start(self, scenario, *injections, hide_output_schemas=True, base=None, **fields):
        """A chaos run with these injections, or a base run with none."""
        if injections:
            hidden = {"hide_output_schemas": hide_output_schemas}
            fields["profile"] = self.profile(scenario, *injections, **hidden)
        body = {"scenario": scenario, "seed": 1, "base_run": base and base.id, **fields}
        return Run(self, self.post("/runs", body))


class Run:
    def __init__(self, api, data):
        self.api, self.data = api, data
        self.id, self.endpoints = data["id"], data["endpoints"]
        self.path = f"/runs/{self.id}"
        self.url = next(iter(self.endpoints.values()), None)

    def __getitem__(self, field):
        return self.data[field]

    @contextmanager
    def agent(self, **options):
        with connected_agent(self.url, **options) as agent:
            yield agent

    def refresh(self):
        self.data = self.api.get(self.path)
        return self

    def complete(self, answer=None, **report):
        self.api.post(f"{self.path}/complete", {"answer": answer, **report})
        return self.judged()

    def rescore(self):
        self.api.post(f"{self.path}/rescore")
        return self.judged()

    def judged(self, timeout=40):
        eventually(lambda: self.refresh()["status"] != "scoring", timeout)
        return self

    def events(self, count=None):
        """Every event. With `count`, once that many have ended."""

        def read():
            events, url = [], f"{self.path}/events"
            while url:
                page = self.api.get(url)
                events, url = events + page["results"], page["next"]
            return events

        if count:
            eventually(lambda: sum(event["state"] != "in_flight" for event in read()) >= count)
        return read()

    def export(self, suffix="json"):
        path = f"{self.path}/export.{suffix}"
        return eventually(lambda: (r := self.api.request("GET", path)).status_code != 202 and r)

    @property
    def verdicts(self):
        return [e["verdict"] for e in self.events() if e["episode"] == e["seq"]]

    @property
    def classes(self):
        return [verdict and verdict["classification"] for verdict in self.verdicts]

    @property
    def findings(self):
        return {finding["code"]: finding for finding in self["findings"]}
