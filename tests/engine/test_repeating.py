"""The command that an experiment's page gives for repeating a run."""

import shlex
import sys

import pytest

from chaosstudio.cli.masking import masked_command
from chaosstudio.credentials.redaction import Redactor
from tests.engine.test_first_contact import AGENT
from tests.support.project import LOST_REFUND, agent
from tests.support.refund_policies import careless
from tests.support.storage import everything_stored
from tests.support.visitor import Visitor, copied, session_of


def shown_command(project, studio, default_api):
    viewer = Visitor(studio.url, session_of(default_api.workspace, "viewer"))
    return copied(viewer.get(project.result["url"]), "chaosstudio run")


def test_the_pages_command_repeats_the_run_and_holds_no_secret(project, studio, default_api):
    secrets = ["--password", "pw7", "--api-key=plain-old-secret", "f3a9c1d07be24455"]
    assert project.write(LOST_REFUND).run([*agent("blind"), *secrets]) == 1

    command = shown_command(project, studio, default_api)

    assert command == project.result["profiles"][0]["repeat"]
    assert project.do(*shlex.split(command)[1:]) == 1
    assert "Lost refund: 0" in project.said
    assert "pw7" not in command
    stored = everything_stored(studio)
    assert not any(secret in stored for secret in (b"plain-old-secret", b"f3a9c1d07be24455"))


@pytest.mark.verify
def test_the_pages_command_repeats_a_run_that_had_no_file(project, studio, default_api, llm):
    (project.folder / "agent.py").write_text(AGENT)
    project.variables["OPENAI_BASE_URL"], llm.policy = f"{llm.origin}/v1", careless
    assert project.run([sys.executable, "agent.py"], "--live-writes") == 1

    assert project.do(*shlex.split(shown_command(project, studio, default_api))[1:]) == 1
    assert "[2/2]" in project.said


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("python agent2.py --model gpt-4o-2024-08-06 -m bots.v2_agent", None),
        ("pytest tests/engine/test_run.py::test_2_agents --retries=3", None),
        ("bot --token abc --user me:pw1", "bot --token [redacted] --user me:[redacted]"),
        ("bot --with=9f8e7d6c5b4a3210", "bot --with=[redacted]"),
    ],
)
def test_a_command_loses_its_secrets_and_nothing_else(given, shown):
    assert " ".join(masked_command(given.split(), Redactor())) == (shown or given)
