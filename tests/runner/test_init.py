import json
import sys

import yaml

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
    assert second["command"][-2:] == ["${SERVER_2ND_SECRET_1}", "pg://u:${SERVER_2ND_SECRET_2}@db"]
    assert file["agent"]["command"] == ["node", "a b.js"]
    assert project.do("validate") == 2
    assert "MY_SHOP_AUTHORIZATION is not set" in project.said
    project.variables = {"MY_SHOP_AUTHORIZATION": "abc-123-xyz", "API_KEY": "k-1"}
    project.variables |= {"SERVER_2ND_SECRET_1": "one", "SERVER_2ND_SECRET_2": "two"}
    assert project.do("validate", "--discover") == 0
    assert "Lost reply from my_shop/refund" in project.said
    assert project.do("init") == 2
    assert "--force" in project.said


def test_a_server_on_the_deprecated_transport_is_refused_by_name(project):
    with serving(Shop().server().sse_app()) as origin:
        assert project.do("init", f"{origin}/sse") == 2

    assert "deprecated HTTP+SSE transport" in project.said
    assert not (project.folder / "chaos.yaml").exists()
