"""Watching an agent that has no experiment file, to draft one."""

import math
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import typer

from chaosstudio.cli.draft import Draft
from chaosstudio.cli.errors import BAD_USAGE, NO_VERDICT, CommandFailed
from chaosstudio.cli.experiments import NO_PRICES
from chaosstudio.cli.output.terminal import err, print_output, say
from chaosstudio.cli.server_lists import ServerList
from chaosstudio.config import config
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.agents.mount import bind_mount_over
from chaosstudio.engine.assessment import assess
from chaosstudio.engine.executor import RunSpec, why_base_run_failed
from chaosstudio.engine.experiments.reach import some
from chaosstudio.engine.file.other_files import dotenv_in
from chaosstudio.engine.file.variables import escaped
from chaosstudio.engine.first_contact import summary
from chaosstudio.engine.first_contact.targets import (
    Revision,
    guessed_models,
    revise,
    with_placeholder_keys,
)
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.rules import DiscoveryFailed

MAX_WATCHED_RUNS = 4
WATCH_TIMEOUT_S, MIN_TIMEOUT_S, TIMEOUT_FACTOR = 900, 60, 8
"""A faulted run may take several times as long as a clean one, with its retries."""


class NothingSeen(CommandFailed):
    """The watched run failed, or made no call that could be broken."""


def draft_with_no_file(
    command: Sequence[str], meter: Meter, *, live_writes: bool, explores: bool = False
) -> Draft:
    """Watch the agent, and return the file that `init` would have written."""
    if meter.max_cost is not None:
        raise CommandFailed(NO_PRICES)
    say("There is no chaos.yaml here, so the agent is watched first.", "dim", err)
    draft = Draft(servers := ServerList(), Path(), catalog=servers.discover(config().limits))
    draft.meter = meter
    watch(draft, command, live_writes=live_writes, explores=explores)
    return draft


def watch(
    draft: Draft, command: Sequence[str], *, live_writes: bool, explores: bool = False
) -> None:
    """Run the agent with no fault until its targets are known, and put them into the draft.

    Raises NothingSeen, or CommandFailed if it writes and may not do so again.
    With `explores`, a tool that was only offered counts as a write too, as a search may reach it.
    """
    servers, revision = draft.servers, Revision()
    draft.timeout_s, draft.is_watched = WATCH_TIMEOUT_S, True
    names = [target["name"] for target in servers.targets]
    models = guessed_models(os.environ, dotenv_in(draft.folder), names)
    draft.targets = [*_reachable_servers(servers), *map(servers.without_secrets_in_url, models)]
    for number in range(1, MAX_WATCHED_RUNS + 1):
        say(f"Watching {'one more' if number > 1 else 'a'} run with no fault.", "dim", err)
        run = _run_once(draft, command)
        urls = {target.name: target.url for target in draft.setup().targets if target.url}
        revision = revise(draft.targets, urls, run, revision)
        draft.targets, draft.catalog = revision.targets, _catalog_of(draft, revision)
        if servers.config is None:  # Any server is then a mock, which the agent need not use.
            revision.unused_servers.clear()
        writes = [summary.name_of(call) for call in summary.writes_in(run, revision)]
        is_last = revision.is_settled or number == MAX_WATCHED_RUNS
        if explores and is_last:
            writes += [name for name, may in summary.unused_tools(run, revision).items() if may]
        if is_last or (writes and not live_writes):
            _print_summary(run, revision, servers.notices)
        if is_last and not summary.breakable(run, revision):
            raise NothingSeen(_why_nothing(run), NO_VERDICT)
        if writes and not live_writes:
            _ask_to_repeat(writes)
            live_writes = True
        if is_last:
            break
    kept = {target["name"] for target in draft.targets}
    draft.catalog = draft.catalog.with_unknown(t for t in run.catalog.tools if t.target in kept)
    draft.seen_task, draft.watched_run = escaped(summary.task_in(run)), run
    took_s = (run.duration_ms or 0) / 1000
    draft.timeout_s = max(MIN_TIMEOUT_S, math.ceil(took_s * TIMEOUT_FACTOR / 10) * 10)


def _reachable_servers(servers: ServerList) -> list[dict[str, object]]:
    """Return the servers. Where no copy of their file can be mounted, a URL is intercepted."""
    if servers.config is None or bind_mount_over(servers.config.path, os.environ.get("PATH")):
        return servers.targets
    return [one | {"intercept": True} if "url" in one else one for one in servers.targets]


def _run_once(draft: Draft, command: Sequence[str]) -> RunRecord:
    """Watch one run. If it fails for want of a key before any call, try a placeholder."""
    (setup := draft.setup()).give_command(command)
    if cause := setup.why_not_runnable(setup.command):
        raise NothingSeen(f"The agent cannot be started. {cause}", BAD_USAGE)
    with local_executor(setup, draft.catalog, watch=True, meter=draft.meter) as executor:
        [execution] = executor.map(
            executor.execute, [RunSpec(seed=0, case=draft.case.get("id", ""))]
        )
        run = execution.load_record()
    result = assess(run, BuiltinJudge()).summary
    if (problem := why_base_run_failed(execution.agent, run, result, result.reason)) is None:
        return run
    keyed = with_placeholder_keys(draft.targets, setup.dotenv | setup.environ)
    if not run.events and keyed != draft.targets and "key" in execution.agent.output.lower():
        draft.targets = keyed
        return _run_once(draft, command)
    if not draft.meter.why_stopped:  # Its output would only show how it took the cap's refusal.
        print_output(execution.agent.output)
    raise NothingSeen(f"The watched run failed: {problem}", NO_VERDICT)


def _catalog_of(draft: Draft, revision: Revision) -> Catalog:
    """Return the tools of the servers that are kept, with those of one that was just found."""
    catalog = draft.catalog.only(target["name"] for target in revision.targets)
    for target in list(revision.targets):
        is_new = "kind" in target and PROTOCOLS[target["kind"]].has_tool_list
        if is_new and target["name"] not in catalog.targets:
            alone = Draft(draft.servers, draft.folder, targets=[target])
            try:
                found = discover_tools(alone.setup())
            except DiscoveryFailed as failure:
                revision.targets.remove(target)
                draft.servers.notices.append(f"{target['url']} is left out. {failure}")
            else:
                catalog = Catalog(
                    targets=catalog.targets + found.targets, tools=catalog.tools + found.tools
                )
    return catalog


def _print_summary(run: RunRecord, revision: Revision, notices: Iterable[str]) -> None:
    sections = {
        "Seen": summary.what_was_seen(run, revision),
        "To be broken": summary.what_will_be_broken(run, revision),
        "Not reached": [*notices, *summary.what_was_not_reached(run, revision)],
    }
    for heading, section in sections.items():
        if lines := list(section):
            say(heading, "bold")
            for line in lines:
                say(f"  {line}")
    say()


def _why_nothing(run: RunRecord) -> str:
    if any(call.kind == FUNCTION_KIND for call in run.calls):
        cause = "Let the agent take a step after its tool call, so that the model sees the result."
    elif any(call.is_to_a_model for call in run.calls):
        cause = (
            "The model called no tool. Give the agent a task that needs one. To break the model's "
            "own API, use the preset `llm` in a file."
        )
    else:
        cause = (
            "No call to a model or a tool was seen. If the agent's client ignores HTTPS_PROXY, as "
            "Java's do, set OPENAI_BASE_URL or its like, or name the targets in a file."
        )
    return f"There is nothing to break. {cause}"


def _ask_to_repeat(writes: Sequence[str]) -> None:
    """Return if the user agrees that the agent's writes are repeated. Raises CommandFailed."""
    warning = f"{some(writes)} may write to something real, and every run would repeat that."
    if sys.stdin.isatty() and sys.stdout.isatty():
        say(warning, "yellow")
        if typer.confirm("Is it test data?", default=False):
            return
        raise CommandFailed("Stopped. Point the agent at test data, and try again.")
    raise CommandFailed(f"{warning} If it is test data, pass --live-writes.")
