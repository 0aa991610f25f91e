"""Running the user's coding assistant."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from os import devnull
from pathlib import Path

from chaosstudio.cli.errors import NO_VERDICT, CommandFailed
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.engine.agents.processes import end_family

VARIABLE, PLACEHOLDER = "CHAOS_FIX_BRIEF", "{brief}"


def run_assistant(
    command: Sequence[str], brief: Path, folder: Path, environ: Mapping[str, str], minutes: float
) -> None:
    """Run it to its end, with its output on stderr. Raises CommandFailed if it fails."""
    words = [word.replace(PLACEHOLDER, str(brief)) for word in command]
    # A studio of its own, so that it can run the experiment and cannot touch the verdicts.
    variables = {k: v for k, v in environ.items() if not k.startswith("CHAOSSTUDIO_")}
    variables |= {VARIABLE: str(brief), "CHAOSSTUDIO_HOME": str(brief.with_name("studio"))}
    given = brief if words == list(command) else Path(devnull)
    with killing_children_on_exit(), given.open("rb") as stdin:
        try:
            process = subprocess.Popen(
                words,
                cwd=folder,
                env=variables,
                stdin=stdin,
                stdout=sys.stderr,
                start_new_session=True,
            )
        except OSError as error:
            message = f"The assistant cannot be started: {error.strerror}."
            raise CommandFailed(message, NO_VERDICT) from None
        try:
            code = process.wait(minutes * 60)
        except subprocess.TimeoutExpired:
            message = f"The assistant was stopped at its limit of --minutes {minutes:g}."
            raise CommandFailed(message, NO_VERDICT) from None
        finally:
            end_family(process.pid)
            process.wait()
    if code:
        raise CommandFailed(f"The assistant failed, with the exit code {code}.", NO_VERDICT)
