"""`chaosstudio init`: a first experiment file, from a list of tools, a watched run or a trace."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from chaosstudio.cli.draft import Draft
from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.experiments import as_command_errors
from chaosstudio.cli.first_contact import NothingSeen, watch
from chaosstudio.cli.from_trace.drafting import IncidentDraft, load_incident
from chaosstudio.cli.output.files import is_same_file
from chaosstudio.cli.output.terminal import say, warn
from chaosstudio.cli.server_lists import ServerList
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.data.wording import counted, listed


@dataclass(frozen=True)
class Options:
    source: str | None
    output: Path
    name: str
    task: str
    headers: Sequence[str]
    command: Sequence[str]
    force: bool
    live_writes: bool
    trace: Path | None = None


def write_file(options: Options) -> None:
    path, command = options.output, options.command
    servers = ServerList(options.source, options.headers, path.parent)
    is_watched = bool(command) and options.source is None
    if servers.config and is_same_file(path, servers.config.path):
        raise CommandFailed(f"{path} is the list of servers. Choose another --output.")
    if options.trace and is_same_file(path, options.trace):
        raise CommandFailed(f"{path} is the trace. Choose another --output.")
    if not (is_watched or options.trace):
        servers.require_a_target()
    if path.exists() and not options.force:
        raise CommandFailed(f"{path} exists. Choose another --output, or replace it with --force.")
    if not os.access(path.parent, os.W_OK):
        raise CommandFailed(f"Cannot write {path}: its folder is missing or read-only.")
    incident = options.trace and load_incident(options.trace)
    with killing_children_on_exit(), as_command_errors(None):
        catalog, kept = servers.discover(config().limits), servers.agent_command(command)
        draft = Draft(
            servers, path.parent, options.name, options.task, kept, servers.targets, catalog
        )
        from_trace = incident and IncidentDraft(incident, draft)
        if is_watched and (watched := _watched(draft, options)):
            draft = watched
        else:
            servers.require_a_target()
            warn(servers.notices)
        if from_trace:
            from_trace.add_profile(draft)
        text = draft.text()
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
    say(f"Wrote {path}, with {counted(len(draft.catalog.tools), 'tool')}.", "green")
    warn(draft.notes)
    if servers.secrets:
        names = listed(list(servers.secrets))
        say(f"Values that may be credentials are left out of it. Set {names} before a run.")
    file = "" if path == Path("chaos.yaml") else f" {path}"
    say(f"Next: chaosstudio run{file}{'' if command else ' -- python agent.py'}")


def _watched(draft: Draft, options: Options) -> Draft | None:
    """Return the draft as a watched run leaves it, or None to make do with the listed servers."""
    try:
        watch(watched := replace(draft), options.command, live_writes=options.live_writes)
    except NothingSeen as problem:
        if not draft.targets:
            raise
        warn([f"{problem} So the file has only the MCP servers."])
        return None
    return watched
