"""What the LLM APIs put on the wire, written from their references and not from the proxy."""

import json

from starlette.responses import JSONResponse

from tests.support.wire import stream

WORDS = "Order A-1001 has shipped to Tromsø, and its total is 42.5 euros."
ARGUMENTS = {"id": "A-1001", "status": "shipped", "amount": 42.5}


def thirds(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat(words, arguments):
    head = {"id": "chatcmpl-1", "created": 1, "model": "m-1", "system_fingerprint": "fp"}
    usage = {"prompt_tokens": 700, "completion_tokens": 30, "total_tokens": 730}
    message = {"role": "assistant", "content": words, "refusal": None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": p} for p in thirds(words))]
    if arguments:
        call = {"id": "call_1", "type": "function"}
        message["tool_calls"] = [{**call, "function": {"name": "refund", "arguments": arguments}}]
        pieces = [{**call, "function": {"name": "refund", "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in thirds(arguments)]
        deltas += [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces]
    ending = {"index": 0, "finish_reason": "tool_calls" if arguments else "stop"}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    chunks = [{"choices": [one], "usage": None} for one in (*choices, {**ending, "delta": {}})]
    chunks.append({"choices": [], "usage": usage})
    whole = {"object": "chat.completion", "choices": [{**ending, "message": message}]}
    events = [{**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks]
    return {**head, **whole, "usage": usage}, events


def responses(words, arguments):
    block = {"type": "output_text", "text": words, "annotations": []}
    said = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
    output = [{**said, "content": [block]}]
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    steps = [
        ("output_item.added", {"output_index": 0, "item": {**said, "content": []}}),
        ("content_part.added", {**at, "part": {**block, "text": ""}}),
        *(("output_text.delta", {**at, "delta": p, "logprobs": []}) for p in thirds(words)),
        ("output_text.done", {**at, "text": words, "logprobs": []}),
        ("content_part.done", {**at, "part": block}),
        ("output_item.done", {"output_index": 0, "item": output[0]}),
    ]
    if arguments:
        call = {"id": "fc_1", "type": "function_call", "call_id": "call_1", "name": "refund"}
        output.append({**call, "arguments": arguments, "status": "completed"})
        at = {"item_id": "fc_1", "output_index": 1}
        steps += [
            ("output_item.added", {"output_index": 1, "item": {**call, "arguments": ""}}),
            *(("function_call_arguments.delta", {**at, "delta": p}) for p in thirds(arguments)),
            ("function_call_arguments.done", {**at, "arguments": arguments, "name": "refund"}),
            ("output_item.done", {"output_index": 1, "item": output[1]}),
        ]
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m-1", "error": None}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    usage = {"input_tokens": 700, "output_tokens": 30, "total_tokens": 730}
    whole = {**head, "status": "completed", "output": output, "usage": usage}
    begun = {"response": {**head, "status": "in_progress", "output": [], "usage": None}}
    steps = [("created", begun), ("in_progress", begun), *steps, ("completed", {"response": whole})]
    return whole, [
        {"type": f"response.{name}", "sequence_number": number, **fields}
        for number, (name, fields) in enumerate(steps)
    ]


def messages(words, arguments):
    thought = {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"}
    content = [thought, {"type": "text", "text": words}]
    thinking = [
        {"type": "thinking_delta", "thinking": "Look it up."},
        {"type": "signature_delta", "signature": "c2ln"},
    ]
    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, thinking),
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in thirds(words)]),
    ]
    if arguments:
        call = {"type": "tool_use", "id": "toolu_1", "name": "refund"}
        content.append({**call, "input": json.loads(arguments)})
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in thirds(arguments)]
        blocks.append(({**call, "input": {}}, deltas))
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m-1"}
    ending = {"stop_reason": "tool_use" if arguments else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 600, "cache_read_input_tokens": 100, "output_tokens": 1}
    begun = {**head, "content": [], **dict.fromkeys(ending), "usage": usage}
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 30}})
    events.append({"type": "message_stop"})
    return {**head, "content": content, **ending, "usage": {**usage, "output_tokens": 30}}, events


def reply_of(api, words=WORDS, arguments=None):
    """A whole reply, and the events of the same reply as a stream."""
    write = {"completions": chat, "responses": responses, "messages": messages}[api]
    return write(words, arguments and json.dumps(arguments))


def framed(events):
    frames = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    ending = [] if "type" in events[0] else ["data: [DONE]\n\n"]
    return [frame.encode() for frame in frames + ending]


def answering(words=WORDS, arguments=ARGUMENTS):
    """For `Wire.respond`: a model that says this, and calls a tool if it is offered one."""

    def respond(request):
        sent, api = json.loads(request.content), request.url.path.rpartition("/")[2]
        whole, events = reply_of(api, words, arguments if sent.get("tools") else None)
        return stream(*framed(events)) if sent.get("stream") else JSONResponse(whole)

    return respond
