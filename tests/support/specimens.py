"""One object of each kind that the API has a route for, so that no route needs listing."""

import re

REPORTING = {"type": "must_report"}


def kind_in(path):
    """`/runs/{id}/events` takes the id of one of the `runs`."""
    found = re.search(r"(\w+)/\{id\}", path)
    return found and found[1]


def id_of(kind, run):
    """Of an object that belongs to the run's scenario."""
    own = {"runs": run.id, "scenarios": run["scenario"], "profiles": run["profile"]}
    scenario = {"scenario": run["scenario"]}
    in_ci = {"name": "In CI", "targets": [{"name": "shop", "url": "http://shop.test/mcp"}]}
    made = {
        "experiments": ("/experiments", {"scenario": in_ci}),
        "verifiers": ("/verifiers", {**scenario, "rule": REPORTING}),
        "previews": ("/verifiers/previews", {**scenario, "rule": REPORTING}),
    }
    return own.get(kind) or run.api.post(*made[kind])["id"]
