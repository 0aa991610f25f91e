"""A fix as one module for the agent's framework, and telling from a record which that is.

A module has three parts: the wrappers from `fixes/`, a function `defend` that stacks them, and the
framework's file from `fixes/frameworks/`, which leads each tool call through that stack. In that
file, the lines from `if STEP` to `end` are kept only if the fix has that step, and those from
`unless STEP` only if it has not.
"""

import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.diagnosis.snippets import Wrapper, camel, source
from chaosstudio.diagnosis.steps import FRESH_SESSION, START_UP, Step
from chaosstudio.domain.events import NoteKind
from chaosstudio.judge.record import RunRecord
from chaosstudio.traces.steps import StepKind

Language = Literal["python", "typescript"]


class FixCode(Record):
    framework: str
    title: str
    language: Language
    file: str
    """The name under which to save `code`, beside the agent."""
    code: str
    usage: str
    """The lines of the agent that put it to use."""


@dataclass(frozen=True)
class Framework:
    name: str
    """Of its file in `fixes/frameworks/`, and of its format of trace if that is its own."""
    title: str
    language: Language
    imported: str | None = None
    """A pattern for the start of a line of code that imports it."""
    sign: str | None = None
    """A pattern for a client's name, a User-Agent or a traceback that only it would give."""


FRAMEWORKS = (
    Framework(
        "openai_agents",
        "OpenAI Agents SDK",
        "python",
        imported=r"from agents(?:\.mcp)? ",
        sign=r"Agents/Python|-packages/agents/",
    ),
    Framework(
        "langchain",
        "LangChain",
        "python",
        imported=r"from lang(?:chain|graph)",
        sign=r"\blangchain[-_/]|/langgraph/|with name 'tools'",
    ),
    Framework(
        "pydantic_ai",
        "Pydantic AI",
        "python",
        imported=r"from pydantic_ai\b",
        sign=r"\bpydantic[-_]ai[/.]",
    ),
    Framework(
        "vercel_ai",
        "Vercel AI SDK",
        "typescript",
        imported=r".*from .(?:ai\W|@ai-sdk/)",
        sign=r"\bai-sdk[-/]|node_modules/ai/",
    ),
    Framework(
        "mcp_typescript",
        "MCP TypeScript SDK",
        "typescript",
        imported=r".*from .@modelcontextprotocol/(?:sdk/)?client",
    ),
)
PLAIN = (
    Framework("python", "Plain Python", "python"),
    Framework("typescript", "Plain TypeScript", "typescript"),
)
_SUFFIXES = {"python": "py", "typescript": "ts"}
_NEEDED_FOR_SCHEMAS = {"python": "  # It needs jsonschema.", "typescript": " // It needs ajv."}
_SECTION = re.compile(r"^ *(?:#|//) (if|unless) (\w+)\n(.*?)^ *(?:#|//) end\n", re.M | re.S)
_USAGE = re.compile(r"^(?:#|//) usage\n", re.M)
_SHARED_LINE = re.compile(r"^(?:import|from|type Call =) .*\n", re.M)
_NONE_RECOGNISED = "The run showed no framework. Its page has this module for each that is known."
_FOR_REQUESTS = (
    "These faults hit requests that a tool makes itself. Add the plain fix there, and this to the "
    "agent."
)


def frameworks_in(record: RunRecord) -> list[Framework]:
    """The frameworks that the run or its base run shows. A crash often leaves no trace."""
    runs = [run for run in (record, record.base) if run]
    formats = {run.report.trace.format for run in runs if run.report.trace}
    texts = [note.message for run in runs for note in run.notes if note.kind is NoteKind.CLIENT]
    texts += [s.text or "" for s in record.steps[-1:] if s.kind is StepKind.ERROR and not s.tool]
    return [
        one
        for one in FRAMEWORKS
        if one.name in formats or (one.sign and any(re.search(one.sign, text) for text in texts))
    ]


def frameworks_imported_by(lines: str) -> list[str]:
    """The names of the frameworks that these lines of code import."""
    return [one.name for one in FRAMEWORKS if re.search(rf"(?m)^[ \t]*{one.imported}", lines)]


def framework_wrappers(steps: Sequence[Step]) -> tuple[Wrapper, ...]:
    """A framework sees tools by their names, so it gets no step for a path, a peer or a model."""
    return tuple(step.wrapper for step in steps if step.call.protocol.has_named_tools)


def code_for(steps: Sequence[Step], recognised: Sequence[Framework]) -> tuple[FixCode, ...]:
    """Return the module for each recognised framework, and then the plain ones."""
    named, wrappers = framework_wrappers(steps), [step.wrapper for step in steps]
    note = _NONE_RECOGNISED if named and not recognised else ""
    plain = [module_for(one, wrappers, note) for one in PLAIN if steps]
    if named:
        return (*(module_for(one, named) for one in recognised), *plain)
    if any(step.name == Defence.HONEST_REPORTING and step.call.serves_the_task for step in steps):
        return (*plain, *(module_for(one, [], _FOR_REQUESTS) for one in recognised))
    return tuple(plain)


def module_for(framework: Framework, needed: Sequence[Wrapper], note: str = "") -> FixCode:
    suffix, names = _SUFFIXES[framework.language], {one.name for one in needed}
    is_python = framework.language == "python"
    own = _with_sections(source(f"frameworks/{framework.name}.{suffix}"), names)
    adapter, usage = _USAGE.split(own)
    # A framework's own file does these in its own way.
    left_out = (START_UP, FRESH_SESSION, Defence.HONEST_REPORTING)
    wrappers = [one for one in needed if one.name not in left_out]
    files = [wrapper.name for wrapper in wrappers]
    files += [f"frameworks/{START_UP}"] if START_UP in names else []
    if framework in PLAIN:
        files += [name for name in left_out[1:] if name in names]
    asked_for = {wrapper.own_function for wrapper in wrappers}
    functions = {name for name in asked_for if f"\nasync def {name}(" not in adapter}
    parts = [
        *(source(f"{name}.{suffix}") for name in dict.fromkeys(files)),
        _with_sections(source(f"frameworks/own_functions.{suffix}"), functions),
        _python_stack(wrappers) if is_python else _typescript_stack(wrappers),
        adapter,
    ]
    usage = re.sub(r"^(?:#|//) ?", "", usage, flags=re.M)
    if Defence.SCHEMA_CHECK in names:
        usage = usage.replace("\n", f"{_NEEDED_FOR_SCHEMAS[framework.language]}\n", 1)
    notes = [note] if note else []
    notes += [
        f"`{name if is_python else camel(name)}` in defences.{suffix} is a stub, for you to write."
        for name in sorted(filter(None, functions))
    ]
    return FixCode(
        framework=framework.name,
        title=framework.title,
        language=framework.language,
        file=f"defences.{suffix}",
        code=_joined(parts, "\n\n\n" if is_python else "\n\n"),
        usage=usage + "".join(f"{'#' if is_python else '//'} {one}\n" for one in notes),
    )


def _with_sections(text: str, names: Collection[str]) -> str:
    return _SECTION.sub(lambda m: m[3] if (m[2] in names) == (m[1] == "if") else "", text)


def _python_stack(wrappers: Sequence[Wrapper]) -> str:
    lines = dict.fromkeys(f"    call = {wrapper.python()}\n" for wrapper in wrappers)
    return f"from typing import Any\ndef defend(call: Any) -> Any:\n{''.join(lines)}    return call"


def _typescript_stack(wrappers: Sequence[Wrapper]) -> str:
    lines = dict.fromkeys(f"  call = {wrapper.typescript()};\n" for wrapper in wrappers)
    return f"export function defend(call: Call): Call {{\n{''.join(lines)}  return call;\n}}"


def _joined(parts: Sequence[str], gap: str) -> str:
    """Join the parts of a module, with each import once at the top."""
    shared = sorted({line for part in parts for line in _SHARED_LINE.findall(part)}, key=_place)
    groups: dict[int, str] = {}
    for line in shared:
        groups[_place(line)[0]] = groups.get(_place(line)[0], "") + line
    bodies = (_SHARED_LINE.sub("", part).strip() for part in parts)
    text = gap.join(filter(None, ["\n".join(groups.values()).strip(), *bodies]))
    return re.sub(rf"{gap}\n+", gap, text) + "\n"


def _place(line: str) -> tuple[int, bool, str]:
    """Sort the standard library's imports first, then the others, then the type of a call."""
    keyword, module, *_ = line.split()
    is_standard = module in sys.stdlib_module_names and not line.endswith(";\n")
    return 2 if keyword == "type" else int(not is_standard), keyword == "from", line
