"""The text of a first experiment file, which `init` writes and a run with no file only reads."""

import os
import sys
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.server_lists import ServerList
from chaosstudio.config import config
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import printable
from chaosstudio.data.yaml_text import ConfigError, to_yaml
from chaosstudio.domain.kinds import DEFAULT_KIND, PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.variables import escaped
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.tool_index import ToolIndex

ABOUT_SERVERS = """\
  # The agent finds these in the file CHAOS_MCP_CONFIG, and a URL also in CHAOS_URL_<NAME>.
  # To set a variable that it already reads, add `url_env: ITS_NAME`."""
ABOUT_WATCHED = "  # As a watched run showed them. With `intercept`, the agent keeps its address."
PRESETS = {
    "standard": (TOOL_KINDS, "HTTP 500, timeouts, a rejected credential, damaged data and latency"),
    "writes": (
        (*TOOL_KINDS, *PEER_KINDS),
        "For each write: it takes effect, and its reply is lost",
    ),
    "incidents": (
        (*TOOL_KINDS, *PEER_KINDS),
        "An expired token or session, an error in a 200, a planted instruction, and more",
    ),
    "swarm": (PEER_KINDS, "A peer that fails, is slow, or drops its task"),
}
READS_THE_FILE = "If the agent reads this, it sees a copy that leads to the proxy."
TEMPLATE = """\
# Run this with: chaosstudio run -- YOUR AGENT'S COMMAND
{notes}version: 1
scenario:
  name: {name}
  {task}
{about_targets}
  targets:
{targets}
  # Repeating a write can do harm, and repeating a read cannot. Uncomment a line to correct it.
  tools:
{tools}
  expect:
    base_run_tools: true  # What took effect with no fault must take effect under faults.
    # answer_contains: ["42.5"]
agent:
  {agent}
  timeout_s: {timeout_s}
# before_each: [./reset-test-data]
profiles:
{profiles}
trials: 1  # An agent on a real model varies, so give it 3 or more.
gate:
  min_score: 80
  forbid: [silent_failure, propagated_corruption, catastrophic_failure]
transient_gate:  # Where waiting or trying again would work, apologising is not enough.
  min_task_score: 100
"""


@dataclass
class Draft:
    servers: ServerList
    """Knows the agent's MCP file, and the credentials that the text leaves out."""
    folder: Path
    name: str = ""
    task: str = ""
    command: Sequence[str] = ()
    targets: list[dict[str, Json]] = field(default_factory=list)
    catalog: Catalog = field(default_factory=Catalog)
    timeout_s: int = 60
    is_watched: bool = False
    seen_task: str = ""
    """What a watched run showed the task to be. The agent has it already."""
    watched_run: RunRecord | None = None
    case: dict[str, Json] = field(default_factory=dict)
    """In place of the task."""
    injections: list[dict[str, Json]] = field(default_factory=list)
    """Those of an incident. Their profile takes the place of the presets."""
    notes: list[str] = field(default_factory=list)
    """What its reader must know, for a comment at the top."""
    meter: Meter = field(default_factory=Meter)
    """What its watched runs have spent."""

    def text(self) -> str:
        return self._text(_tool_lines(self.setup(), self.catalog))

    def setup(self, mask_root: str = "") -> Setup:
        """Read the draft as if it were a file in its folder."""
        text, limits = self._text(""), config().limits
        try:
            environ = {**os.environ, **self.servers.secrets}
            setup = Setup.of_text(text, self.folder, environ, limits, mask_root)
        except ConfigError as mistakes:
            raise CommandFailed("\n".join(problem for _, problem in mistakes.problems)) from None
        setup.gives_task = bool(self.task)
        return setup

    def _text(self, tools: str) -> str:
        kinds = {target.get("kind", DEFAULT_KIND) for target in self.targets}
        command = f"command: {_flow([*self.command])}"
        agent = [command if self.command else "# command: [python, agent.py]"]
        listed = {target["name"] for target in self.servers.targets}
        if self.servers.agent_config and listed & {target["name"] for target in self.targets}:
            agent.append(
                f"mcp_config: {_flow(escaped(self.servers.agent_config))}  # {READS_THE_FILE}"
            )
        presets = (f"  - {n}  # {about}" for n, (fit, about) in PRESETS.items() if kinds & {*fit})
        profiles = list(presets)
        if self.injections:
            incident = ["  - name: The incident", "    injections:"]
            incident += [f"      - {_flow(injection)}" for injection in self.injections]
            profiles = [*incident, *(f"  # {line.lstrip()}" for line in profiles)]
        task = f"task: {_flow(self.task or self.seen_task)}  # The agent gets it as CHAOS_TASK."
        notes = (line for note in self.notes for line in textwrap.wrap(printable(note), 98))
        return TEMPLATE.format(
            notes="".join(f"# {line}\n" for line in notes),
            name=_flow(escaped(self.name or self.folder.absolute().name or "My agent")),
            task=f"cases:\n    - {_flow(self.case)}" if self.case else task,
            about_targets=ABOUT_WATCHED if self.is_watched else ABOUT_SERVERS,
            targets="\n".join(map(_target_lines, self.targets)),
            tools=tools,
            agent="\n  ".join(agent),
            timeout_s=self.timeout_s,
            profiles="\n".join(profiles),
        )


def _target_lines(target: dict[str, Json]) -> str:
    """Return a target on one line, or a mock with a line for each reply."""
    if "replies" not in target:
        return f"    - {_flow(target)}"
    fields = [f"{key}: {_flow(value)}" for key, value in target.items() if key != "replies"]
    replies = [f"  - {_flow(reply)}" for reply in target["replies"]]
    return "    - " + "\n      ".join([*fields, "replies:", *replies])


def _tool_lines(setup: Setup, catalog: Catalog) -> str:
    """Describe each tool in a comment, since a declaration would outrank better evidence."""
    tool_index = ToolIndex(setup.scenario, catalog)
    namesakes = Counter(tool.name for tool in catalog.tools)

    def line(tool: Tool) -> str:
        key = f"{tool.target}/{tool.name}" if namesakes[tool.name] > 1 else tool.name
        name, facts = _flow(key.replace("${", "$${")), tool_index.facts(tool.target, tool.name)
        shown: dict[str, Json] = {"effect": str(facts.effect or Effect.WRITE)}
        if facts.escalates:
            shown["escalates"] = True
        return f"    # {name}: {_flow(shown)}  # {_source_of_effect(tool_index, tool)}"

    return "\n".join(map(line, catalog.tools))


def _source_of_effect(tool_index: ToolIndex, tool: Tool) -> str:
    if tool.effect is not Effect.READ and tool_index.runs_statements(tool.target, tool.name):
        return "Left out, each call has the effect of its statement."
    if tool.effect:
        has_a_server = PROTOCOLS[tool_index.kind_of(tool.target)].has_tool_list
        return "The server says so." if has_a_server else "From its description."
    if tool_index.facts(tool.target, tool.name).effect:
        return "From its name."
    return "Unknown: say read or write."


def _flow(value: Json) -> str:
    """Return the value as YAML on one line."""
    style = '"' if "\\n" in repr(value) else None
    text = to_yaml([value], default_flow_style=True, default_style=style, width=sys.maxsize)
    return text.strip()[1:-1]
