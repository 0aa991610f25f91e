"""An experiment file whose agent is a service at an HTTP address."""

import asyncio
import signal

import pytest
from standardwebhooks import Webhook
from starlette.responses import Response

from chaosstudio.demo.agents import blind, careful
from chaosstudio.net.posting import new_signing_secret
from tests.support.processes import eventually
from tests.support.project import LOOKUP_FAILS, STDIO_SHOP, Project
from tests.support.storage import everything_stored


@pytest.fixture
def project(tmp_path, studio, shop):
    return Project(tmp_path, shop.url, studio.settings)


def test_it_is_posted_the_task_with_secrets_that_are_never_stored(project, service, studio):
    async def leaking(url):
        return {**await careful(url), "answer": "Refunded 42.5 with agent-key-8841."}

    service.agent, secret = leaking, new_signing_secret()
    project.variables = {"AGENT_KEY": "agent-key-8841", "SIGNING": secret}
    headers = {"Authorization": "Bearer ${AGENT_KEY}"}
    agent = {"url": service.origin, "headers": headers, "signing_secret": "${SIGNING}"}
    project.write(
        LOOKUP_FAILS, agent=agent, before_each=["curl", "-sd", "", f"{project.url}/reset"]
    )

    assert project.do("run", "--json=result.json") == 0, project.said

    base, chaos = service.posts
    assert base.sent["task"] == "Refund order A-1001 in full."
    assert chaos.headers["Authorization"] == "Bearer agent-key-8841"
    assert (
        Webhook(secret).verify(chaos.content, dict(chaos.headers))["run_id"]
        == project.runs[0]["id"]
    )
    assert b"agent-key-8841" not in everything_stored(studio)


def test_it_can_be_explored(project, service):
    service.agent = blind
    project.write(agent={"url": service.origin})

    project.do("explore", "--budget=3", "--live-writes", "--json=result.json")

    assert (project.result["state"], project.result["combinations"]) == ("finished", 1)
    assert len(service.posts) == project.result["runs_used"]


def test_an_address_that_refuses_gives_no_verdict(project, service):
    service.respond = lambda request: Response("Who are you?", 401)
    project.write(LOOKUP_FAILS, agent={"url": service.origin})

    assert project.do("run") == 3
    assert "The agent's address answered HTTP 401 (Who are you?)." in project.said


def test_ctrl_c_does_not_wait_for_its_reply(project, service):
    service.respond = lambda request: asyncio.sleep(600, Response())
    project.write(
        LOOKUP_FAILS, agent={"url": service.origin, "timeout_s": 600}, after_each="touch tidy"
    )

    with project.start("run") as process:
        eventually(lambda: service.posts)
        process.send_signal(signal.SIGINT)

        assert process.wait(60) == 130
    assert (project.folder / "tidy").exists()


@pytest.mark.parametrize(
    ("agent", "target", "words"),
    [
        ({"url": "http://a.test", "command": "true"}, None, "either a command or a url"),
        ({"url": "http://a.test", "env": {"A": "b"}}, None, "This goes with a command."),
        ({"headers": {"A": "b"}}, None, "This goes with a url."),
        ({"url": "a.test"}, None, "agent.url"),
        ({"url": "http://a.test", "signing_secret": "no!"}, None, "then base64"),
        ({"url": "http://a.test"}, STDIO_SHOP, "cannot start a stdio server"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, agent, target, words):
    project.write(LOOKUP_FAILS, agent=agent, target=target)

    assert project.do("run") == 2
    assert words in " ".join(project.said.split())
    assert "chaos.yaml, line" in project.said
