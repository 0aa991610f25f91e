"""Where the data is in each kind of MCP result, and how to put other data in its place."""

from chaosstudio.data.jsondata import ABSENT, Json, Location, text_at, value_at, with_value
from chaosstudio.domain.reply import Payload

HANDSHAKES = ("initialize", "server/discover")
LIST_TOOLS, READ_RESOURCE = "tools/list", "resources/read"
_ABOUT_THE_MESSAGE = ("resultType", "_meta", "ttlMs", "cacheScope")


def payload_in(result: Json) -> Payload:
    """Return the data in the result of a tool, a task, a resource, a list or a handshake."""
    if not isinstance(result, dict):
        return Payload()
    if is_a_task(result):
        return payload_in(result.get("result"))
    if "content" in result or "structuredContent" in result:
        places = ((block, _text_location(block)) for block in _listed(result, "content"))
        structured = result.get("structuredContent")
        texts = tuple(value_at(block, at) for block, at in places if at)
        return Payload(texts, ABSENT if structured is None else structured)
    if "contents" in result:
        return Payload(tuple(one["text"] for one in _listed(result, "contents") if _has_text(one)))
    if "tools" in result:
        return Payload(structured={"tools": result["tools"]})
    if "protocolVersion" in result or "supportedVersions" in result:
        return Payload(structured={k: v for k, v in result.items() if k not in _ABOUT_THE_MESSAGE})
    return Payload()


def with_payload(result: dict[str, Json], payload: Payload, method: str, uri: str) -> Json:
    """Return the result of a request with this method, with other data. All else stays."""
    if is_a_task(result):
        inner = result.get("result")
        inner = inner if isinstance(inner, dict) else {}
        return {**result, "result": _with_content(inner, payload)}
    if method == READ_RESOURCE:
        return {**result, "contents": _with_contents(_listed(result, "contents"), payload, uri)}
    if method == LIST_TOOLS:
        if isinstance(payload.structured, dict):
            return {k: v for k, v in result.items() if k != "tools"} | payload.structured
        return {**result, "tools": _as_one_value(payload) or []}
    if method in HANDSHAKES:
        if not isinstance(data := _as_one_value(payload) or {}, dict):
            return data
        return {k: v for k, v in result.items() if k in _ABOUT_THE_MESSAGE} | data
    return _with_content(result, payload)


def is_a_task(result: dict[str, Json]) -> bool:
    """Whether a result is the state of a task, which may hold the result of its tool."""
    return "content" not in result and bool(text_at(result, "taskId"))


def _with_content(result: dict[str, Json], payload: Payload) -> Json:
    texts, blocks = list(payload.texts), []
    for block in _listed(result, "content") if payload != Payload() else ():
        if (at := _text_location(block)) is None:
            blocks.append(block)
        elif texts:
            blocks.append(with_value(block, at, texts.pop(0)))
    if payload == Payload() and any(
        value_at(one, ("type",)) == "resource" for one in _listed(result, "content")
    ):
        texts = [""]  # The attachment is gone, and the message that carried it is blank.
    blocks += [{"type": "text", "text": text} for text in texts]
    changed = {**result, "content": blocks, "structuredContent": payload.structured}
    if payload.structured is ABSENT:
        del changed["structuredContent"]
    return changed


def _with_contents(contents: list[Json], payload: Payload, uri: str) -> list[Json]:
    texts, changed = list(payload.texts), []
    for one in contents if texts else ():
        if not _has_text(one):
            changed.append(one)
        elif texts:
            changed.append({**one, "text": texts.pop(0)})
    return changed + [{"uri": uri, "text": text} for text in texts]


def _as_one_value(payload: Payload) -> Json:
    return "".join(payload.texts) if payload.structured is ABSENT else payload.structured


def _text_location(block: Json) -> Location | None:
    """Return where a block of text, or an embedded resource, has its text."""
    kind = value_at(block, ("type",))
    if kind == "resource" and _has_text(block.get("resource")):
        return ("resource", "text")
    return ("text",) if kind == "text" and _has_text(block) else None


def _has_text(item: Json) -> bool:
    return isinstance(item, dict) and isinstance(item.get("text"), str)


def _listed(result: dict[str, Json], name: str) -> list[Json]:
    found = result.get(name)
    return found if isinstance(found, list) else []
