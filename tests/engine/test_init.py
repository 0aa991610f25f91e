import json
import sys

import pytest
import yaml

from chaosstudio.cli.harmless import is_harmless
from chaosstudio.cli.server_lists import ServerList
from chaosstudio.demo.shop import Shop, serving


def test_a_clients_file_becomes_targets_with_its_credentials_left_out(project):
    servers = {
        "My Shop": {"url": project.url, "headers": {"Authorization": "Bearer abc-123-xyz"}},
        "2nd": {
            "command": sys.executable,
            "args": ["plain_server.py", "--api-key", "sk-123456", "pg://u:hunter22@db"],
            "env": {"API_KEY": "k-1"},
        },
        "off": {"command": "nothing", "disabled": True},
    }
    text = "\ufeff// As an editor keeps it\r\n" + json.dumps({"mcpServers": servers})[:-1] + ",}"
    (project.folder / ".mcp.json").write_text(text)

    assert project.do("init", "--task", "Line one\nline: two", "--", "node", "a b.js") == 0

    file = yaml.safe_load(project.read("chaos.yaml"))
    first, second = file["scenario"]["targets"]
    assert first["headers"] == {"Authorization": "Bearer ${MY_SHOP_AUTHORIZATION}"}
    assert (second["name"], second["env"]) == ("server_2nd", {"API_KEY": "${API_KEY}"})
    assert file["scenario"]["tools"] is None
    assert "# server_2nd/refund: {effect: write}" in project.read("chaos.yaml")
    assert second["command"][-2:] == ["${SERVER_2ND_API_KEY}", "pg://u:${SERVER_2ND_SECRET}@db"]
    assert file["agent"]["command"] == ["node", "a b.js"]
    assert project.do("validate") == 2
    assert "MY_SHOP_AUTHORIZATION is not set" in project.said
    project.variables = {"MY_SHOP_AUTHORIZATION": "abc-123-xyz", "API_KEY": "k-1"}
    project.variables |= {"SERVER_2ND_API_KEY": "one", "SERVER_2ND_SECRET": "two"}
    assert project.do("validate", "--discover") == 0
    assert "Lost reply from my_shop/refund" in project.said
    assert project.do("init") == 2
    assert "--force" in project.said


def test_a_server_on_the_deprecated_transport_is_refused_by_name(project):
    with serving(Shop().server().sse_app()) as origin:
        assert project.do("init", f"{origin}/sse") == 2

    assert "deprecated HTTP+SSE transport" in project.said
    assert not (project.folder / "chaos.yaml").exists()


def read_servers(folder, **servers):
    (path := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return ServerList(str(path), ())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_TOKENS", "100000"),
        ("DEBUG", "true"),
        ("LOG_LEVEL", "debug"),
        ("AWS_REGION", "eu-west-1"),
        ("MEMORY_FILE_PATH", "data/memory.jsonl"),
        ("ALLOW_COMMANDS", "ls,cat,grep"),
        ("BASE_URL", "https://example.com/api/v1"),
        ("Accept", "application/json, text/event-stream"),
        ("Authorization", "Bearer ${TOKEN}"),
    ],
)
def test_a_plain_setting_is_copied(name, value):
    assert is_harmless(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PW", "swordfish"),
        ("PIN", "4711"),
        ("X-Tenant", "acme"),
        ("HOST", "ada:swordfish@db"),
        ("STORE", "redis://:swordfish@${HOST}"),
        ("LOGIN", "${LOGIN:-swordfish}"),
        ("BASE_URL", "https://example.com/T01/B02/a8Kf3jQz"),
        ("MODE", '{"t": "swordfish"}'),
    ],
)
def test_a_value_that_is_not_plainly_a_setting_is_left_out(name, value):
    assert not is_harmless(name, value)


def test_each_server_keeps_its_own_key(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIN", "the shell's")

    found = read_servers(
        tmp_path,
        one={"command": "a", "env": {"API_KEY": "first", "LOGIN": "ada"}},
        two={"command": "b", "env": {"API_KEY": "second", "ONE_API_KEY": "third"}},
        three={"command": "c", "env": {"API_KEY": "${API_KEY}"}},
    )

    one, two, three = (target["env"] for target in found.targets)
    assert one == {"API_KEY": "${ONE_API_KEY}", "LOGIN": "${ONE_LOGIN}"}
    assert two == {"API_KEY": "${TWO_API_KEY}", "ONE_API_KEY": "${TWO_ONE_API_KEY}"}
    assert three == {"API_KEY": "${API_KEY}"}
    assert [*found.secrets.values()] == ["first", "ada", "second", "third"]


def test_an_argument_takes_a_variable_from_its_servers_env(tmp_path):
    args = ["--header", "Authorization:${AUTH}", "--keyword", "refunds", "--port=${PORT}"]
    env = {"AUTH": "Bearer abc-123", "PORT": "8080"}

    found = read_servers(tmp_path, one={"command": "a", "args": args, "env": env})

    assert found.targets[0]["command"][1:] == [*args[:-1], "--port=8080"]
    assert found.secrets == {"AUTH": "Bearer abc-123"}


def test_a_key_in_a_urls_path_or_query_becomes_a_variable():
    found = ServerList("https://shop.example.com/v1/a8Kf3jQz71LmPq/mcp?format=json&k=abc", ())

    hidden = "https://shop.example.com/v1/${SHOP_URL_KEY}/mcp?format=json&k=${SHOP_K}"
    assert found.targets[0]["url"] == hidden
