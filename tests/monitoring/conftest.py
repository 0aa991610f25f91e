import pytest
from django_scopes import scope

from tests.support.api import Run
from tests.support.shop import EXPECT, ONE_FAILED_CALL, fails, lost_reply


@pytest.fixture
def in_workspace(api):
    with scope(workspace=api.workspace):
        yield


@pytest.fixture
def judged(api):
    """Makes a judged run with one failed call, as a client would upload it."""

    def make(scenario, name="bot 1", tool="get_order", **report):
        profile = api.profile(scenario, fails("*"))
        body = {"scenario": scenario, "profile": profile, "system_name": name}
        run = Run(api, api.post("/runs", {**body, "recorded_by": "client"}))
        start = {**ONE_FAILED_CALL["starts"][1], "tool": tool}
        api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "starts": {1: start}, "count": 1})
        return run.complete(**report)

    return make


@pytest.fixture
def watcher(api, scenario, service):
    """Makes a monitor whose agent is the service, for one profile."""

    from tests.support.watcher import Watcher  # It needs Django, which is loaded later.

    def make(url=None, **agent):
        made = scenario(expect=EXPECT)
        api.profile(made, lost_reply("refund"))
        address = {"url": url or f"{service.origin}/agent", **agent}
        return Watcher(api, made, agent=address, trials=1, system_name="bot")

    return make
