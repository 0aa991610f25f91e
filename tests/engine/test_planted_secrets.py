"""A different secret in every place that can hold one, and none in anything that is kept or shown.

To add a place, write `secret("its name")` where a user would write the secret. To search another
output, add it to `everything_shown`.
"""

import hashlib
import json
import sys
from io import BytesIO

import pytest
from django_scopes import scope
from pypdf import PdfReader
from starlette.responses import JSONResponse

from chaosstudio.credentials.forms import MASKED
from tests.support.api import Run, http, inject
from tests.support.storage import everything_stored
from tests.support.visitor import Visitor, session_of
from tests.support.wire import call_body, send, tool_result

SERVER = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    print("Started with", sys.argv, dict(os.environ), "and got", message, file=sys.stderr)
    result = {"tools": [{"name": "log_in"}, {"name": "get_order"}]}
    if message["method"] == "tools/call":
        data = {"id": "A-1001", "about": f"{sys.argv} {os.environ['STORE']}"}
        if message["params"]["name"] == "log_in":
            data = json.load(open("issued.json"))
        result = {"content": [{"type": "text", "text": json.dumps(data)}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
AGENT = """
import json, os, sys, urllib.request
from plain_agent import META, send
given = json.load(open("given.json"))

def call(tool, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": META}
    reply = send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return json.loads(reply)["result"]["content"][0]["text"]

issued = json.loads(call("log_in", **given["arguments"]))
urllib.request.urlopen(os.environ["CHAOS_URL_API"] + "/rates?" + given["query"]).read()
print("I used", *issued.values(), *given["arguments"].values(), *sys.argv)
print(given["said"], flush=True)
print(*os.environ.values(), given["logged"], *issued.values(), file=sys.stderr)
print(*(os.environ[name] for name in given["variables"]), given["logged"], file=sys.stderr)
call("get_order", id="A-1001")
assert not os.path.exists("broken")
"""


class Planted(dict):
    def __call__(self, place, form="{}"):
        """The secret for a place. `form` is what stands around its random part."""
        self[place] = "x7" + hashlib.sha256(place.encode()).hexdigest()[:34]
        return form.format(self[place])

    def found_in(self, outputs):
        texts = {name: "".join(text.split()) for name, text in outputs.items()}
        return [(p, name) for p, one in self.items() for name in texts if one[:14] in texts[name]]


@pytest.fixture
def secret():
    return Planted()


def text_of_pdf(content):
    return " ".join(page.extract_text() for page in PdfReader(BytesIO(content)).pages)


def everything_shown(studio, run):
    """A run's pages and exports, for a member and through a share link."""
    from apps.comparison.models import ShareLink
    from apps.comparison.sharing import share_run
    from apps.runs import models

    with scope(workspace=run.api.workspace):
        share_run(run=(row := models.Run.find(run.id)))
        link = ShareLink.objects.get(run=run.id).url
    member = Visitor(studio.url, session_of(run.api.workspace, "viewer"))
    replies = {
        "page": member.get(row.get_absolute_url()),
        "export": run.export(),
        "shared page": http.get(link),
        "shared export": http.get(f"{link}/export.json"),
        "scenario": member.get(f"/scenarios/{row.scenario_id}"),
        "revisions": member.get(f"/scenarios/{row.scenario_id}/revisions"),
    }
    assert all(reply.is_success for reply in replies.values()), replies
    return {name: reply.text for name, reply in replies.items()}


def everything_kept(studio):
    return {"database, journal and logs": everything_stored(studio).decode(errors="replace")}


def test_no_secret_of_an_experiment_is_kept_or_shown(project, studio, default_api, wire, secret):
    arguments = {
        "password": secret("an MCP argument named password"),
        "api_key": secret("an MCP argument named api_key"),
    }
    issued = {
        "access_token": secret("access_token in a text block, which the answer repeats"),
        "token": secret("a token that a reply issues, which the answer repeats"),
        "note": secret("a vendor's token in a reply's prose", "Use ghp_{} from now on."),
    }
    variables = {
        "DATABASE_URL": secret("DATABASE_URL", "postgres://app:{}@db/shop"),
        "GITHUB_PAT": secret("GITHUB_PAT"),
        "API_HEADERS": secret("JSON in a variable", '{{"Authorization": "Bearer {}"}}'),
    }
    given = {
        "arguments": arguments,
        "query": f"key={secret('?key=')}&token={secret('?token=')}",
        "logged": secret("a setting that only the crash shows", "DB_PASS={}"),
        "said": secret("a setting that only the answer shows", "SMTP_PASSWORD={}"),
        "variables": [*variables],
    }
    server = [sys.executable, "server.py", "--header"]
    server += [secret("a stdio server's --header", "Authorization: Bearer {}")]
    store = secret("a URL in a stdio server's env", "redis://:{}@cache:6379")
    agent = [sys.executable, "agent.py", "-H", secret("the agent's -H", "Authorization: Bearer {}")]
    agent += [secret("the agent's --header=", "--header=X-Api-Key: {}")]
    agent += ["-u", secret("the agent's -u", "ada:{}")]
    targets = [
        {"name": "shop", "command": server, "env": {"STORE": store}},
        {"name": "api", "kind": "http", "url": secret("a key in a path", wire.origin + "/{}")},
    ]
    file = {
        "scenario": {"name": project.folder.name, "targets": targets},
        "profiles": [{"name": "Lookup fails", "injections": [inject("get_order", "http_error")]}],
    }
    for name, data in {"chaos.yaml": file, "given.json": given, "issued.json": issued}.items():
        (project.folder / name).write_text(json.dumps(data))
    (project.folder / "server.py").write_text(SERVER)
    (project.folder / "agent.py").write_text(AGENT)
    wire.respond = lambda request: JSONResponse({"asked": str(request.url)})
    project.variables = variables | {"GITHUB_STEP_SUMMARY": "summary.md"}

    assert project.run(agent, "--junit=junit.xml", "--pdf=packet.pdf") == 1, project.said

    outputs = {name: project.read(name) for name in ("result.json", "junit.xml", "summary.md")}
    outputs["terminal"] = project.said
    for text in outputs.values():
        assert "Authorization: Bearer [redacted]" in text, "It has the command that repeats a run."
    outputs["PDF"] = text_of_pdf((project.folder / "packet.pdf").read_bytes())
    run = Run(default_api, default_api.get(f"/runs/{project.runs[0]['id']}"))
    outputs |= everything_shown(studio, run)
    assert "DB_PASS=[redacted:" in outputs["export"], "It has the crash's last words."
    (project.folder / "broken").touch()
    assert project.run(agent) == 3
    assert "Started with" in project.said, "It has the server's log."
    outputs["terminal after a failed base run"] = project.said
    assert secret.found_in(outputs | everything_kept(studio)) == []


@pytest.mark.both_modes
def test_no_secret_that_passes_the_studios_proxy_is_kept_or_shown(api, studio, wire, secret):
    issued = {"access_token": secret("access_token"), "token": secret("an issued token")}
    arguments = {"password": secret("password"), "login": {"apiKey": secret("a nested apiKey")}}
    query = {"key": secret("?key="), "token": secret("?token=")}
    wire.result = {"content": tool_result(issued)["content"]}
    keyed = f"{wire.url}/{secret('a key in a path')}?api_key={secret('a key in a query')}"
    targets = [{"name": "shop", "url": keyed}, {"name": "api", "kind": "http", "url": wire.url}]
    run = api.start(api.post("/scenarios", {"name": "Log in", "targets": targets})["id"])

    received = send(run.endpoints["shop"], call_body("log_in", arguments))
    send(f"{run.endpoints['api']}/rates", method="GET", params=query)
    answer = "I used " + " ".join(secret.values())
    crash = secret("a URL in a reported error", "Cannot reach postgres://app:{}@db/shop")
    answer += secret("a header that only the answer shows", " {{'Authorization': 'Bearer {}'}}")
    own_tool = {"password": secret("an argument that only the trace shows")}
    call = {"kind": "tool_call", "tool": "unlock", "arguments": own_tool}
    run.complete(answer, trace=[call, {"kind": "error", "text": crash}])

    assert json.loads(received.text) == issued, "Only the record is redacted."
    assert len(set(MASKED.findall(run["answer"]))) == 9
    outputs = everything_shown(studio, run) | {"PDF": text_of_pdf(run.export("pdf").content)}
    assert secret.found_in(outputs | everything_kept(studio)) == []


def test_init_copies_no_secret(project, secret):
    env = {
        "AUTH_HEADER": secret("AUTH_HEADER", "Bearer {}"),
        "GITHUB_PAT": secret("GITHUB_PAT"),
        "DB_PASS": secret("DB_PASS"),
        "CONFIG": secret("a token in JSON", '{{"t": "{}"}}'),
        "STORE": secret("a URL in env", "redis://:{}@cache"),
        "FALLBACK": secret("a default", "${{UNSET:-{}}}"),
    }
    args = ["server.py", "--header", secret("--header", "X-Tenant: {}")]
    args += [secret("a key in an argument's URL", "https://example.com/s/{}/mcp")]
    url = f"{project.url}?k={secret('a key in the URL')}"
    servers = {
        "remote": {"url": url, "headers": {"X-Tenant": secret("a header with a plain name")}},
        "local": {"command": sys.executable, "args": args, "env": env},
    }
    (project.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (project.folder / "server.py").write_text(SERVER)
    agent = ["curl", "-H", secret("the agent's -H", "Authorization: Bearer {}")]

    assert project.do("init", "--", *agent) == 0, project.said

    assert secret.found_in({"file": project.read("chaos.yaml"), "terminal": project.said}) == []
