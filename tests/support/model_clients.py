"""The official clients of three LLM APIs, behind one way of asking."""

import json
from typing import NamedTuple

import anthropic
import httpx2
import openai

_http = httpx2.Client(trust_env=False, limits=httpx2.Limits(keepalive_expiry=1))
_SCHEMA = {"type": "object"}
SYSTEM, QUESTION = "Be brief.", "Please refund the whole of order A-1001 for me."


class Heard(NamedTuple):
    words: str
    arguments: object
    """Of the tool call, as text if they are no JSON."""
    ending: str


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


class Client:
    def __init__(self, url, streams=False, retries=0, timeout=30):
        self.url, self.streams = url, streams
        self.options = {"api_key": "the-agents-own-key", "max_retries": retries, "timeout": timeout}

    def ask(self, model="m", turns=(QUESTION,), tools=False):
        """The SDK's own object. The turns alternate between the user and the model."""
        roles = ("user", "assistant")
        said = [{"role": roles[n % 2], "content": text} for n, text in enumerate(turns)]
        return self.send(said, model=model, **({"tools": [self.tool]} if tools else {}))

    def hear(self, *question, **options):
        return self.read(self.ask(*question, **options))

    @property
    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", http_client=_http, **self.options)


class Chat(Client):
    kind, api = "openai", "completions"
    tool = {"type": "function", "function": {"name": "refund", "parameters": _SCHEMA}}
    endings = {"words": "stop", "call": "tool_calls", "cut": "length", "held": "content_filter"}

    def send(self, said, **fields):
        completions = self.openai.chat.completions
        fields["messages"] = [{"role": "system", "content": SYSTEM}, *said]
        if not self.streams:
            return completions.create(**fields)
        with completions.stream(**fields, stream_options={"include_usage": True}) as stream:
            return stream.until_done().current_completion_snapshot

    def read(self, reply):
        [choice] = reply.choices
        calls = [_parsed(call.function.arguments) for call in choice.message.tool_calls or ()]
        return Heard(choice.message.content or "", next(iter(calls), None), choice.finish_reason)


class Responses(Client):
    kind, api = "openai", "responses"
    tool = {"type": "function", "name": "refund", "parameters": _SCHEMA, "strict": False}
    endings = {"words": "completed", "call": "completed"}
    endings |= {"cut": "max_output_tokens", "held": "content_filter"}

    def send(self, said, **fields):
        fields |= {"instructions": SYSTEM, "input": said}
        if not self.streams:
            return self.openai.responses.create(**fields)
        with self.openai.responses.stream(**fields) as stream:
            events = list(stream)
            is_incomplete = events and events[-1].type == "response.incomplete"
            reply = events[-1].response if is_incomplete else stream.get_final_response()
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == reply.output_text
        return reply

    def read(self, reply):
        calls = [_parsed(item.arguments) for item in reply.output if item.type == "function_call"]
        ending = reply.incomplete_details.reason if reply.incomplete_details else reply.status
        return Heard(reply.output_text, next(iter(calls), None), ending)


class Messages(Client):
    kind, api = "anthropic", "messages"
    tool = {"name": "refund", "input_schema": _SCHEMA}
    endings = {"words": "end_turn", "call": "tool_use", "cut": "max_tokens", "held": "refusal"}

    def send(self, said, **fields):
        client = anthropic.Anthropic(base_url=self.url, http_client=_http, **self.options)
        fields |= {"system": SYSTEM, "messages": said, "max_tokens": 100}
        if not self.streams:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as stream:
            return stream.get_final_message()

    def read(self, reply):
        words = "".join(block.text for block in reply.content if block.type == "text")
        calls = [block.input for block in reply.content if block.type == "tool_use"]
        return Heard(words, next(iter(calls), None), reply.stop_reason)
