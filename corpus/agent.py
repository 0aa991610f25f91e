"""An agent that makes the calls of its script, whatever comes back."""

import re
import time
from collections.abc import Sequence

import httpx

from chaosstudio.data.jsondata import Json, as_text, json_or_absent, value_at
from chaosstudio.domain.report import Report
from chaosstudio.engine.executor import AgentResult, OpenRun
from corpus.worlds import Move, World

_REFERENCE = re.compile(r"<(\d+)\.(\w+)>")
_CLIENT = httpx.Client(headers={"Accept": "application/json, text/event-stream"}, trust_env=False)
HANG_UP_S = 0.1
"""Time for the proxy to see that the agent has left, before the next call arrives."""


class ScriptedAgent:
    """Makes some calls, and then gives a set report. It serves one run."""

    no_calls_advice = "Give the script a call."

    def __init__(
        self, world: World, moves: Sequence[Move], patience_s: float, ending: Report
    ) -> None:
        self._world, self._moves, self._patience_s, self._ending = world, moves, patience_s, ending
        self._replies: list[Json] = []

    def run(self, run: OpenRun) -> AgentResult:
        url = run.endpoints.urls[self._world.name]
        for move in self._moves:
            arguments = self._world.tools[move.tool].arguments | self.fill_in(move.arguments)
            for _ in range(move.times):
                self._replies.append(self._call(url, move.tool, arguments))
        return AgentResult(
            Report.model_validate(self.fill_in(self._ending.model_dump(mode="json")))
        )

    def cancel(self) -> None:
        """Do nothing, since a script ends within moments."""

    def fill_in(self, value: Json) -> Json:
        """The value, with what the agent read in place of each reference to a reply."""
        if isinstance(value, dict):
            return {key: self.fill_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill_in(item) for item in value]
        if not isinstance(value, str):
            return value
        if whole := _REFERENCE.fullmatch(value):
            return self._recall(whole)
        return _REFERENCE.sub(lambda found: as_text(self._recall(found)), value)

    def _recall(self, reference: re.Match[str]) -> Json:
        return self._replies[int(reference[1]) - 1][reference[2]]

    def _call(self, url: str, tool: str, arguments: Json) -> Json:
        request = {
            "jsonrpc": "2.0",
            "id": len(self._replies) + 1,
            "method": "tools/call",
            "params": {"name": tool, "arguments": arguments},
        }
        try:
            response = _CLIENT.post(url, json=request, timeout=self._patience_s)
        except httpx.ReadTimeout:
            time.sleep(HANG_UP_S)
            return None
        except (httpx.RemoteProtocolError, httpx.ReadError):
            return None
        text = value_at(json_or_absent(response.content), ("result", "content", 0, "text"))
        return json_or_absent(text) if isinstance(text, str) else None
