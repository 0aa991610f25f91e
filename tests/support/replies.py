"""A reply of each protocol in each of its forms, and a reader of the data in it.

They are written from the protocols' references, and share no code with the proxy. A model's reply
opens with reasoning that is not for the agent, then has words, then two parallel tool calls.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.support.model_wire import thirds

WORDS = "Both orders went to Tromsø, 3 days ago, by the night boat."
ASKED = "Please refund the whole of order A-1001 for me."
REASONING = [{"type": "reasoning.encrypted", "id": "r1", "data": "c2ln"}]


class Form(NamedTuple):
    name: str
    kind: str
    path: str
    request: object
    write: Callable
    """From the data of two orders, to the whole reply or the list of its events."""
    read: Callable
    """From a list of messages or events, to the texts and data in them."""
    streams: bool = False
    headers: tuple = ()


def orders(number=1):
    return [
        {"id": f"{letter}-{number}001", "status": "shipped", "amount": 42.5, "paid": True}
        for letter in "AB"
    ]


def _by(pairs):
    texts = {}
    for key, piece in pairs:
        texts[key] = texts.get(key, "") + piece
    return list(texts.values())


def chat(data, streams, *, as_list=False):
    def content(text):
        return [{"type": "text", "text": text}] if as_list else text

    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "refund", "arguments": text}}
        for n, text in enumerate(map(json.dumps, data))
    ]
    head = {"id": "chatcmpl-1", "created": 1, "model": "m", "object": "chat.completion"}
    opening = {"role": "assistant", "reasoning_details": REASONING}
    if not streams:
        message = {**opening, "content": content(WORDS), "tool_calls": calls}
        return {
            **head,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        }
    deltas = [opening, *({"content": content(piece)} for piece in thirds(WORDS))]
    for index, call in enumerate(calls):
        pieces = [{**call, "function": {"name": "refund", "arguments": ""}}]
        pieces += [{"function": {"arguments": p}} for p in thirds(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "tool_calls"})
    head["object"] = "chat.completion.chunk"
    return [*({**head, "choices": [{"index": 0, **one}]} for one in choices), "[DONE]"]


def read_chat(messages):
    def pieces():
        for choice in (one for message in messages for one in message.get("choices", ())):
            said = choice.get("delta", choice.get("message"))
            content = said.get("content") or ""
            yield "words", content if type(content) is str else "".join(b["text"] for b in content)
            for n, call in enumerate(said.get("tool_calls", ())):
                yield call.get("index", n), call["function"]["arguments"]

    return _by(pieces())


def responses(data, streams):
    """Its second call is to a custom tool."""
    block = {"type": "output_text", "text": WORDS, "annotations": []}
    call, (first, second) = {"name": "refund", "status": "completed"}, map(json.dumps, data)
    output = [
        {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "c2ln"},
        {"id": "msg_1", "type": "message", "role": "assistant", "content": [block]},
        {"id": "fc_1", "type": "function_call", "call_id": "c0", **call, "arguments": first},
        {"id": "ctc_1", "type": "custom_tool_call", "call_id": "c1", **call, "input": second},
    ]
    head = {"id": "resp_9", "object": "response", "created_at": 1, "model": "m", "tools": []}
    whole = {**head, "status": "completed", "output": output}
    if not streams:
        return whole
    steps = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        at, empty, inner = {"item_id": item["id"], "output_index": index}, {}, []
        if index == 1:
            at, empty = {**at, "content_index": 0}, {"content": []}
            inner = [
                ("content_part.added", {**at, "part": {**block, "text": ""}}),
                *(("output_text.delta", {**at, "delta": p, "logprobs": []}) for p in thirds(WORDS)),
                ("output_text.done", {**at, "text": WORDS, "logprobs": []}),
                ("content_part.done", {**at, "part": block}),
            ]
        elif index:
            field = "arguments" if index == 2 else "input"
            name, empty = f"{item['type']}_{field}", {field: ""}
            inner = [(f"{name}.delta", {**at, "delta": piece}) for piece in thirds(item[field])]
            inner.append((f"{name}.done", {**at, field: item[field]}))
        steps.append(("output_item.added", {"output_index": index, "item": {**item, **empty}}))
        steps += [*inner, ("output_item.done", {"output_index": index, "item": item})]
    steps.append(("completed", {"response": whole}))
    events = [
        {"type": f"response.{n}", "sequence_number": i, **f} for i, (n, f) in enumerate(steps)
    ]
    return [*events, "[DONE]"]


def read_responses(messages):
    """A stream gives each text four times, and all must agree."""

    def texts_of(items):
        said = (item for item in items if item["type"] != "reasoning")
        holders = (item["content"][0] if "content" in item else item for item in said)
        return [one.get("text", one.get("arguments", one.get("input"))) for one in holders]

    last = [one.get("response", one) for one in messages if one.keys() & {"response", "output"}][-1]
    texts = texts_of(last["output"])
    if messages[1:]:
        done = [one["item"] for one in messages if one["type"] == "response.output_item.done"]
        ends = ("_text.done", "_arguments.done", "_input.done")
        deltas = _by((one["output_index"], one["delta"]) for one in messages if "delta" in one)
        assert deltas == texts_of(m for m in messages if m["type"].endswith(ends)) == texts
        assert texts_of(done) == texts
    return texts


def messages(data, streams):
    compaction = {"content": "The user wants a refund.", "encrypted_content": "c2ln"}
    content = [{"type": "compaction", **compaction}, {"type": "text", "text": WORDS}]
    calls = enumerate(data)
    content += [{"type": "tool_use", "id": f"c{n}", "name": "refund", "input": d} for n, d in calls]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    head["usage"] = {"input_tokens": 9, "output_tokens": 1}
    ending = {"stop_reason": "tool_use", "stop_sequence": None}
    if not streams:
        return {**head, "content": content, **ending}
    events = [{"type": "message_start", "message": {**head, "content": [], "stop_reason": None}}]
    for index, block in enumerate(content):
        if index == 0:
            empty, deltas = dict.fromkeys(compaction), [{"type": "compaction_delta", **compaction}]
        elif index == 1:
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in thirds(WORDS)]
        else:
            empty, pieces = {"input": {}}, thirds(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        at = {"index": index}
        events.append({"type": "content_block_start", **at, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", **at, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", **at})
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 30}})
    return [*events, {"type": "message_stop"}]


def read_messages(messages):
    blocks = [block for message in messages for block in message.get("content", ())]
    deltas = [(one["index"], one["delta"]) for one in messages if "index" in one and "delta" in one]
    pieces = ((n, delta.get("text", delta.get("partial_json"))) for n, delta in deltas if n)
    return [block.get("text", block.get("input")) for block in blocks[1:]] + _by(pieces)


def gemini(data, streams):
    def chunk(*parts, **ending):
        content = {"role": "model", "parts": list(parts)}
        return {"candidates": [{"content": content, "index": 0, **ending}], "modelVersion": "m"}

    thought = {"text": "Look it up.", "thought": True, "thoughtSignature": "c2ln"}
    calls = [{"functionCall": {"name": "refund", "args": one}} for one in data]
    if not streams:
        return chunk(thought, {"text": WORDS}, *calls, finishReason="STOP")
    words = [chunk({"text": piece}) for piece in thirds(WORDS)]
    return [chunk(thought), *words, chunk(*calls, finishReason="STOP")]


def read_gemini(messages):
    candidates = [one for message in messages for one in message.get("candidates", ())]
    parts = [part for one in candidates for part in one["content"].get("parts", ())]
    words = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    return [words, *(part["functionCall"]["args"] for part in parts if "functionCall" in part)]


def _rpc(**members):
    return {"jsonrpc": "2.0", "id": 1, **members}


def mcp(data, streams):
    content = [{"type": "text", "text": json.dumps(data[0])}, {"type": "x.new"}]
    reply = _rpc(result={"content": content, "structuredContent": data[0]})
    progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
    return [progress, reply] if streams else reply


def read_mcp(messages):
    [result] = [message["result"] for message in messages if "result" in message]
    return [block["text"] for block in result["content"] if block["type"] == "text"]


def a2a(data, streams, *, old=False, rpc=True):
    """A stream gives its artifact in chunks, and again in the finished task."""

    def wrapped(key, kind, body):
        result = {"kind": kind, **body} if old else {key: body}
        return _rpc(result=result) if rpc else result

    def task(state, *parts):
        status = {"state": state if old else f"TASK_STATE_{state.upper()}"}
        artifacts = {"artifacts": [{"artifactId": "a", "parts": list(parts)}]} if parts else {}
        return wrapped("task", "task", {"id": "t", "contextId": "c", "status": status, **artifacts})

    def part(kind, value):
        return {"kind": kind, kind: value} if old else {kind: value}

    others = [part("data", data[0]), part("file", {"uri": "a.pdf"}) if old else {"url": "a.pdf"}]
    done = task("completed", part("text", WORDS), *others)
    chunks = [*(part("text", piece) for piece in thirds(WORDS)), *others]
    updates = [
        {"taskId": "t", "artifact": {"artifactId": "a", "parts": [one]}, "append": bool(n)}
        for n, one in enumerate(chunks)
    ]
    events = [wrapped("artifactUpdate", "artifact-update", update) for update in updates]
    return [task("working"), *events, done] if streams else done


def read_a2a(messages):
    """The chunks and the finished task must agree."""

    def data_in(parts):
        return [one.get("text", one.get("data")) for one in parts if one.keys() & {"text", "data"}]

    results = [message.get("result", message) for message in messages]
    bodies = [one.get("task", one.get("artifactUpdate", one)) for one in results]
    parts = [part for body in bodies for one in body.get("artifacts", ()) for part in one["parts"]]
    chunks = [part for body in bodies if "artifact" in body for part in body["artifact"]["parts"]]
    if chunks and parts:
        texts = ["".join(map(str, data_in(one))) for one in (chunks, parts)]
        assert texts[0] == texts[1]
    return data_in(parts or chunks)


def card(data, streams):
    skills = [{"id": "refund", "name": "refund"}]
    return {"name": data[0]["id"], "capabilities": {}, "skills": skills, "supportedInterfaces": []}


def _forms():
    turns = [("user", "Hello"), ("assistant", "Hi"), ("user", "A-1"), ("assistant", "Yes?")]
    said = [{"role": role, "content": text} for role, text in (*turns, ("user", ASKED))]
    roles = {"user": "user", "assistant": "model"}
    contents = [{"role": roles[one["role"]], "parts": [{"text": one["content"]}]} for one in said]
    handoff = {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": ASKED}]}}
    new, call = (("A2A-Version", "1.0"),), {"name": "get_order", "arguments": {"words": ASKED}}
    for streams in (False, True):

        def form(name, kind, path, request, write, read, headers=(), streams=streams, **options):
            def written(data):
                return write(data, streams, **options)

            name = f"{name}, {'streamed' if streams else 'whole'}"
            return Form(name, kind, path, request, written, read, streams, headers)

        asked, pick = {"model": "m", "stream": streams}, int(streams)
        talk, to_chat = {**asked, "messages": said}, "/v1/chat/completions"
        yield form("MCP", "mcp", "", _rpc(method="tools/call", params=call), mcp, read_mcp)
        yield form("HTTP", "http", "/o", {"words": ASKED}, lambda d, s: d if s else d[0], list)
        yield form("Chat", "openai", to_chat, talk, chat, read_chat)
        yield form("Chat with lists", "openai", to_chat, talk, chat, read_chat, as_list=True)
        request = {**asked, "input": said}
        yield form("Responses", "openai", "/v1/responses", request, responses, read_responses)
        yield form("Messages", "anthropic", "/v1/messages", talk, messages, read_messages)
        path = "/v1beta/models/m:" + ("generateContent", "streamGenerateContent?alt=sse")[pick]
        yield form("Gemini", "gemini", path, {"contents": contents}, gemini, read_gemini)
        request = _rpc(method=("SendMessage", "SendStreamingMessage")[pick], params=handoff)
        yield form("A2A 1.0", "a2a", "", request, a2a, read_a2a, new)
        request = _rpc(method=("message/send", "message/stream")[pick], params=handoff)
        yield form("A2A 0.3", "a2a", "", request, a2a, read_a2a, old=True)
        path = ("/message:send", "/message:stream")[pick]
        yield form("A2A over REST", "a2a", path, handoff, a2a, read_a2a, new, rpc=False)
    path, request = "/v1beta/models/m:streamGenerateContent", {"contents": contents}
    yield Form("Gemini, a list", "gemini", path, request, lambda d: gemini(d, True), read_gemini)
    request = _rpc(method="GetExtendedAgentCard")

    def read_card(messages):
        return [messages[0]["result"]]

    yield Form("Agent Card", "a2a", "", request, lambda d: _rpc(result=card(d, False)), read_card)


FORMS = {form.name: form for form in _forms()}


def framed(events):
    def frame(event):
        if event == "[DONE]":
            return "data: [DONE]\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return "".join(map(frame, events)).encode()
