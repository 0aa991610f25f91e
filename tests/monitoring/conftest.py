import pytest
from django_scopes import scope

from tests.support.api import Run
from tests.support.processes import eventually
from tests.support.shop import EXPECT, ONE_FAILED_CALL, fails, lost_reply
from tests.support.visitor import Visitor, session_of, text_of


@pytest.fixture
def in_workspace(api):
    with scope(workspace=api.workspace):
        yield


@pytest.fixture
def owner(api, studio):
    return Visitor(studio.url, session_of(api.workspace, "owner"))


@pytest.fixture
def home(owner):
    """Gives the text of the home page, once it has checked every result."""

    def checked(query):
        text = text_of(owner.get(f"/{query}"))
        return "Not checked yet" not in text and text

    return lambda query="": eventually(lambda: checked(query))


@pytest.fixture
def ci(api, in_workspace):
    from tests.monitoring.histories import Pipeline  # It needs Django, which is loaded later.

    return Pipeline(api)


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
