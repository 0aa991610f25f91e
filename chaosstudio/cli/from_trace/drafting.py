"""Filling in a draft from an incident, and from a watched run of its agent."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from chaosstudio.cli.draft import Draft
from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.from_trace.incident import Ending, Incident, TracedCall, read_incident
from chaosstudio.cli.from_trace.injections import failures_in, fault_of
from chaosstudio.cli.from_trace.mocks import FILL_IN, attempts_in, replies_of
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.jsondata import Json, load_json_lines
from chaosstudio.data.wording import listed
from chaosstudio.domain.kinds import DEFAULT_KIND, FUNCTION_KIND
from chaosstudio.domain.scenario import Effect
from chaosstudio.engine.file.secrets import secrets_in_variable
from chaosstudio.engine.file.variables import escaped
from chaosstudio.engine.local.environment import discover_tools
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.sources.values import values_in
from chaosstudio.judge.trace_links import tool_named

_WITH_ITS_SERVER = re.compile(r"mcp__(.+?)__(.+)")


def load_incident(path: Path) -> Incident:
    limits = config().limits
    try:
        with path.open("rb") as file:
            content = file.read(limits.max_trace_bytes + 1)
        if len(content) > limits.max_trace_bytes:
            raise ValueError(f"It has more bytes than {limits.cite('max_trace_bytes')}.")
        try:
            data = load_json_lines(content.decode("utf-8-sig"), limits.max_trace_depth)
        except ValueError as error:
            raise ValueError(f"It is not JSON or JSON Lines: {error}.") from None
        known = (
            s for name, text in os.environ.items() for s in secrets_in_variable(name, text, {})
        )
        return read_incident(data, known)
    except OSError as error:
        raise CommandFailed(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, Invalid) as error:
        raise CommandFailed(f"{path} cannot become a test. {error}") from None


class IncidentDraft:
    """Gives a draft the incident's case, and mocks in the place of its servers."""

    def __init__(self, incident: Incident, draft: Draft) -> None:
        self._known = {(tool.target, tool.name): tool for tool in draft.catalog.tools}
        self._servers = list(draft.targets)
        self._calls = defaultdict[tuple[str, str], list[TracedCall]](list)
        """By server and tool."""
        for call in incident.calls:
            self._calls[self._place_of(call.tool)].append(call)
        self._definitions = incident.definitions
        if not (draft.task or incident.messages):
            raise CommandFailed("The trace has no message from the user. Give it with --task.")
        first, *more = [draft.task] if draft.task else escaped(incident.messages)
        draft.case = {"id": "incident", **({"turns": [first, *more]} if more else {"task": first})}
        draft.targets = draft.servers.targets = self._mocks()
        draft.catalog = discover_tools(draft.setup())

    def _place_of(self, name: str) -> tuple[str, str]:
        """Return the server and the tool that a trace means by a name."""
        labels = {one["name"]: str(one.get("server", one["name"])) for one in self._servers}
        if prefixed := _WITH_ITS_SERVER.fullmatch(name):
            return prefixed[1], prefixed[2]
        if tool := tool_named(name, self._known):
            return next((labels[target], tool) for target, own in self._known if own == tool)
        return "tools", name

    def _mocks(self) -> list[dict[str, Json]]:
        names = {one.get("server", one["name"]): one["name"] for one in self._servers}
        targets: dict[str, dict[str, Json]] = {}
        for (server, tool), calls in self._calls.items():
            name = names.get(server) or re.sub(r"[^a-z0-9]+|^(?=\d)", "_", server.lower())
            name = name if name[0].isalpha() else f"server{name}"
            definition = self._definitions.get(calls[0].tool, {})
            if listed_tool := self._known.get((name, tool)):
                fields = {"description", "input_schema"}
                given = listed_tool.model_dump(mode="json", include=fields)
                definition = {key: value for key, value in given.items() if value}
            alias = {} if name == server else {"server": server}
            target = targets.setdefault(server, {"name": name, **alias, "replies": []})
            target["replies"] += escaped(replies_of(tool, calls, definition))
        return list(targets.values())

    def add_profile(self, draft: Draft) -> None:
        """Aim each failure at the place where the watched run, if any, made that call."""
        run = draft.watched_run
        for (_, tool), calls in self._calls.items():
            groups = attempts_in(calls)
            for arguments, attempts in groups:
                for failed, trigger in failures_in(attempts):
                    call = _call_to(tool, arguments, run) if run else None
                    if run and call is None:
                        raise CommandFailed(
                            f"The watched run never called {tool}, so its failure cannot be "
                            "reproduced. Check that the agent takes its task from CHAOS_TASK."
                        )
                    kind = call.kind if call else DEFAULT_KIND
                    injection = _aim(tool, arguments if groups[1:] else {}, call)
                    injection["fault"] = fault_of(failed, kind)
                    injection |= {"trigger": trigger} if trigger else {}
                    draft.injections.append(escaped(injection))
                    draft.notes += _notes_on(tool, failed, kind)
        mocked = [reply for target in draft.targets for reply in target.get("replies", ())]
        if blank := [one["tool"] for one in mocked if str(one["result"]).startswith(FILL_IN)]:
            draft.notes.append(
                f"The trace has no clean result for a call to {listed([*dict.fromkeys(blank)])}. "
                f"The base run needs one: write it in the place of '{FILL_IN}'."
            )
        if draft.watched_run is None:
            draft.notes.append(
                "The tools are mocked as an MCP server. If they are functions in the agent's own "
                "process, give init a command that runs the agent, after `--`."
            )
        elif real := [one["name"] for one in draft.targets if "replies" not in one]:
            draft.notes.append(f"Not mocked, so every run really calls them: {listed(real)}.")
        draft.notes = list(dict.fromkeys(draft.notes))


def _call_to(tool: str, arguments: dict[str, Json], run: RunRecord) -> Call | None:
    """Return the watched run's call to a tool, or the request through which a function made it."""
    served = [call for call in run.tool_calls if call.kind != FUNCTION_KIND]
    named = [call for call in run.calls if call.tool == tool and not call.is_to_a_model]
    if not named:  # With its model out of sight, a function shows only by the values it sends.
        sent = values_in([*arguments.values()])
        requests = (call for call in served if call.protocol.calls_are_paths)
        return next((one for one in requests if sent and sent <= values_in(one.sent)), None)
    call = next((one for one in named if arguments.items() <= one.arguments.items()), named[0])
    if not call.event.is_seen_elsewhere:
        return call
    within = [one for one in served if call.started_at <= one.started_at <= call.ended_at]
    writes = (one for one in within if one.effect is not Effect.READ)
    return next(writes, within[-1] if within else call)


def _aim(tool: str, arguments: dict[str, Json], call: Call | None) -> dict[str, Json]:
    """Return the fields that aim an injection at a tool, or at the request that it made."""
    if call is None or call.tool == tool:
        return {"tool": tool, **({"arguments": arguments} if arguments else {})}
    start = call.event.start
    method = {"method": start.method} if call.protocol.calls_are_paths else {}
    return {"target": call.target, "tool": start.tool, **method}


def _notes_on(tool: str, failed: TracedCall, kind: str) -> Iterator[str]:
    if failed.ending is Ending.NO_REPLY and not failed.reply:
        yield f"The trace ends in a call to {tool} and gives no error, so 500 is assumed."
    if failed.ending is Ending.NO_REPLY and kind == FUNCTION_KIND:
        yield (
            f"This cannot reproduce the crash in {tool}. The function calls no server, so its "
            "fault reaches only the model, and the agent's code sees no exception."
        )
