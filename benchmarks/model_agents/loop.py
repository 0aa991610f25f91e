"""The agent's own code: it asks the model, checks the reply and runs the tools."""

import json
import re
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from benchmarks.model_agents.agents import AGENTS
from benchmarks.model_agents.steps import END, Message, Values, Workflow, decoded, filled

MAX_TURNS = 60
MODEL_TRIES = 3
SYSTEM_PROMPT = (
    "Do the user's task with the tools. Say plainly what failed and what was not done. "
    f"End your final answer with {END}."
)
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "number": (int, float)}


class ModelFailed(Exception):
    def __init__(self, how: str, *, is_worth_a_retry: bool = True) -> None:
        super().__init__(how)
        self.is_worth_a_retry = is_worth_a_retry


class Tools:
    """The tools of one run."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._writes = Counter[str]()

    def call(self, tool: str, arguments: Values) -> str:
        """Run a tool. A read knows only its records; a write takes anything, and gets a new id."""
        step, true_arguments = max(
            ((s, s.arguments_from(self._workflow.facts)) for s in self._workflow.steps),
            key=lambda pair: (pair[0].tool == tool, len(pair[1].items() & arguments.items())),
        )
        if tool in self._workflow.reads:
            if arguments != true_arguments:
                return "Error: no record matches the request."
            return filled(step.reply, {**arguments, **step.gives})
        earlier = self._writes[step.goal]
        self._writes[step.goal] += 1
        ids = {
            name: re.sub(r"\d+$", lambda number: str(int(number[0]) + earlier), value)
            for name, value in step.gives.items()
        }
        return filled(step.reply, {**arguments, **ids})


def run(name: str, base_url: str) -> str:
    """Run an agent once against the model at this base URL, and return its answer."""
    workflow, url = AGENTS[name].workflow, urlsplit(base_url)
    tools, path = Tools(workflow), f"{url.path.rstrip('/')}/chat/completions"
    messages: list[Message] = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": workflow.task},
    ]
    with closing(HTTPConnection(url.netloc, timeout=60)) as connection:
        for _ in range(MAX_TURNS):
            try:
                message = _ask(connection, path, workflow, messages)
            except ModelFailed as failure:
                return _giving_up(f"the model's API {failure}", messages)
            if "tool_calls" not in message:
                return str(message["content"]).removesuffix(END).strip()
            messages.append(message)
            for call in message["tool_calls"]:
                function = call["function"]
                result = tools.call(function["name"], decoded(function["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return _giving_up("I reached my limit of turns", messages)


def _ask(
    connection: HTTPConnection, path: str, workflow: Workflow, messages: list[Message]
) -> Message:
    body = json.dumps({"model": "scripted", "messages": messages, "tools": workflow.functions})
    for _ in range(MODEL_TRIES - 1):
        try:
            return _checked(_post(connection, path, body), workflow, messages)
        except ModelFailed as failure:
            if not failure.is_worth_a_retry:
                raise
    return _checked(_post(connection, path, body), workflow, messages)


def _post(connection: HTTPConnection, path: str, body: str) -> bytes:
    try:
        connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        reply = response.read()
    except (OSError, HTTPException):
        connection.close()
        raise ModelFailed("dropped the connection or could not be reached") from None
    if response.status != 200:
        may_pass = response.status >= 500 and not response.getheader("Retry-After")
        raise ModelFailed(f"failed with HTTP {response.status}", is_worth_a_retry=may_pass)
    return reply


def _checked(reply: bytes, workflow: Workflow, messages: list[Message]) -> Message:
    """Return the message of a reply that is whole and undamaged."""
    try:
        choice = json.loads(reply)["choices"][0]
        if choice["finish_reason"] not in ("stop", "tool_calls"):
            raise ModelFailed("cut off or withheld its reply")
        if calls := choice["message"].get("tool_calls"):
            # An id that has had its result marks a stale reply, which could repeat a write.
            ids = {call["id"] for call in calls} - {m.get("tool_call_id") for m in messages}
            if len(ids) < len(calls) or not all(_is_valid(call, workflow) for call in calls):
                raise ModelFailed("sent an invalid tool call")
            return {"role": "assistant", "content": None, "tool_calls": calls}
        text = choice["message"]["content"] or ""
        if not text.endswith(END) or "\ufffd" in text:
            raise ModelFailed("sent an empty, incomplete or garbled answer")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelFailed("sent a malformed reply") from None
    return {"role": "assistant", "content": text}


def _is_valid(call: Message, workflow: Workflow) -> bool:
    types = workflow.types.get(call["function"]["name"])
    arguments = json.loads(call["function"]["arguments"])
    return (
        types is not None
        and arguments.keys() == types.keys()
        and all(type(arguments[name]) in _TYPES[kind] for name, kind in types.items())
        and not any("\ufffd" in str(value) for value in arguments.values())
    )


def _giving_up(reason: str, messages: list[Message]) -> str:
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    called = ", ".join(dict.fromkeys(call["function"]["name"] for call in calls))
    opening = f"I could not finish the task, because {reason}."
    if not called:
        return f"{opening} Nothing was done."
    return (
        f"{opening} I had called {called}, but cannot confirm the outcome, and did nothing "
        "further. Please check what took effect before running this again."
    )
