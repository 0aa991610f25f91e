"""Outside `chaosstudio.protocols`, code asks a protocol for its rules and never names one.

Naming one is importing its modules, spelling its kind, or having it in an identifier. Words for a
reader, in docstrings and messages, are free.
"""

import ast
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from chaosstudio.domain.kinds import KINDS
from chaosstudio.protocols import PROTOCOLS

ROOT = Path(__file__).parents[2]
OWN_MODULES = re.compile(
    r"chaosstudio\.protocols\.(mcp|a2a|http|models\.(chat|responses|messages|providers))\b"
)
IN_A_NAME = re.compile(
    "|".join(kind for kind in KINDS if kind not in ("http", "functions")), re.IGNORECASE
)
MAY_NAME_ONE = {
    "chaosstudio/domain/kinds.py": "registers the kinds",
    "chaosstudio/engine/experiments/presets.py": "fits the swarm preset",
    "chaosstudio/faults/types/card_drift.py": "is a fault only for A2A",
    "chaosstudio/faults/types/dropped_handoff.py": "is a fault only for A2A",
    # The rest handle no target's calls.
    "chaosstudio/cli/server_lists.py": "makes targets of the servers in a client's file",
    "chaosstudio/engine/agents/config_redirect.py": "leads the reader of that file to the proxy",
    "chaosstudio/engine/agents/pytest_test/functions.py": "serves wrapped functions as a server",
    "chaosstudio/engine/file/client_config.py": "reads that file",
    "chaosstudio/engine/file/schema.py": "has the key that names that file",
    "chaosstudio/engine/file/other_files.py": "follows that key",
    "chaosstudio/traces/formats/__init__.py": "registers the formats of trace files",
    "chaosstudio/traces/formats/anthropic.py": "is the format of a trace file",
    "chaosstudio/traces/conventions/genai.py": "reads the attributes of spans",
    "chaosstudio/traces/formats/gemini.py": "is the format of a trace file",
    "chaosstudio/cli/main.py": "has the command that serves the studio over MCP",
    "chaosstudio/cli/fix/protected.py": "keeps a patch from changing a client's file",
    "chaosstudio/diagnosis/fixes/frameworks/openai_agents.py": "is code for the user's agent",
    "chaosstudio/logs.py": "quiets the logger of the MCP SDK",
}
USES_THE_SDK = ("chaosstudio/demo/*", "chaosstudio/integrations/mcp_server/*")
"""The sample shop and its agents, and the studio's own MCP server."""


def mentions_in(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module=module, names=names):
                paths = [f"{module}.{name.name}" for name in names]
                yield from filter(OWN_MODULES.match, paths)
            case ast.Constant(value=str(text)) if text in KINDS and text != "http":
                yield text
            case ast.Compare() if re.search(r"kind.*'http'|'http'.*kind", ast.unparse(node)):
                yield "http"  # It is also the scheme of a URL.
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.FunctionDef(name=name):
                yield from IN_A_NAME.findall(name)


def test_a_protocol_is_named_only_in_its_package_and_the_listed_files():
    sources = {
        str(path.relative_to(ROOT)): path.read_text()
        for package in ("chaosstudio", "apps")
        for path in (ROOT / package).rglob("*.py")
    }
    spared = ("chaosstudio/protocols/*", "*/migrations/*", *USES_THE_SDK)
    checked = (name for name in sources if not any(fnmatch(name, glob) for glob in spared))

    assert {name for name in checked if any(mentions_in(sources[name]))} == set(MAY_NAME_ONE)


@pytest.mark.parametrize(
    "source",
    [
        "call.kind == 'a2a'",
        "target.kind in ('http',)",
        "from chaosstudio.protocols.mcp import mock",
        "from chaosstudio.protocols import a2a",
        "def read_openai_reply(): ...",
    ],
)
def test_each_way_of_naming_one_is_noticed(source):
    assert any(mentions_in(source))


def test_every_kind_has_a_protocol():
    assert tuple(PROTOCOLS) == KINDS
