"""The faults and triggers that reproduce the failed calls of an incident."""

import re
from collections.abc import Iterator, Sequence
from http.client import responses
from itertools import groupby

from chaosstudio.cli.from_trace.incident import Ending, TracedCall
from chaosstudio.data.base_models import MAX_NAME_LENGTH
from chaosstudio.data.jsondata import Json, as_text
from chaosstudio.domain.kinds import DEFAULT_KIND, FUNCTION_KIND

_MESSAGE_LENGTH = MAX_NAME_LENGTH - 20  # Each "${" in it gains a character in the file.
_STATUS = re.compile(r"(?i)(?:http(?:/[\d.]+)?|status|code|error)\W{0,4}([45]\d\d)\b")
_STATUS_WORDS = (
    (429, re.compile(r"(?i)rate.?limit")),
    *(
        (code, re.compile(rf"(?i)\b{code}\W+{text}"))
        for code, text in responses.items()
        if code >= 400
    ),
)
_RETRY_AFTER = re.compile(r"(?i)retry.after\W{0,4}(\d{1,4})\b")
_TIMEOUT = re.compile(r"(?i)timed? ?out|deadline.exceeded")
_RESET = re.compile(r"(?i)connection.?(?:reset|refused|closed|aborted)|ECONN|disconnected")


def failures_in(attempts: Sequence[TracedCall]) -> Iterator[tuple[TracedCall, dict[str, Json]]]:
    """Each series of like failures among the attempts at one call, with its trigger.

    A failure lasts, unless the trace shows an attempt after it that ended otherwise.
    """
    before = 0
    for fault, series in groupby(attempts, lambda call: call.has_failed and _kind_of(call)):
        failed = list(series)
        if fault:
            trigger: dict[str, Json] = {"mode": "after_n_calls", "n": before} if before else {}
            if before + len(failed) < len(attempts):
                trigger["times"] = len(failed)
            yield failed[0], trigger
        before += len(failed)


def _kind_of(call: TracedCall) -> tuple[Json, Json]:
    fault = fault_of(call, DEFAULT_KIND)
    return fault["type"], fault.get("status")


def fault_of(call: TracedCall, kind: str) -> dict[str, Json]:
    """Return the fault that fails a call as this one failed, on a target of this kind."""
    text = "" if call.reply is None else as_text(call.reply)
    if call.ending is Ending.SOFT_ERROR:
        said = call.reply if isinstance(call.reply, dict) else {}
        words = said.get("error") or said.get("message") or text
        return {"type": "soft_error", "message": _one_line(as_text(words))}
    status = _status_in(text)
    if _TIMEOUT.search(text) and status in (None, 504):
        fault: dict[str, Json] = {"type": "timeout"}
    elif _RESET.search(text) and status is None and kind != FUNCTION_KIND:
        return {"type": "connection_reset"}
    else:
        fault = {"type": "http_error", "status": status or 500}
        fault |= {"message": _one_line(text)} if text.strip() else {}
        if wait := _RETRY_AFTER.search(text):
            fault["retry_after_s"] = int(wait[1])
    # What the model got as a tool's result, an MCP server gives as one.
    is_a_result = kind == DEFAULT_KIND and call.ending is Ending.ERROR
    return fault | ({"delivery": "result"} if is_a_result else {})


def _status_in(text: str) -> int | None:
    if found := _STATUS.search(text):
        return int(found[1])
    return next((int(code) for code, words in _STATUS_WORDS if words.search(text)), None)


def _one_line(text: str) -> str:
    """Fit an error into a fault's message. A long one keeps its end, where the cause often is."""
    lines = text.strip().splitlines()
    line = " ".join((lines[-1] if text.startswith("Traceback") else text).split())
    half = _MESSAGE_LENGTH // 2
    return line if len(line) <= _MESSAGE_LENGTH else f"{line[:half]}…{line[-half:]}"
