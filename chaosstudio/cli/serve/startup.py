"""What the processes have in common as they start."""

import logging
import logging.config
import os
import threading
import time
from contextlib import suppress

from chaosstudio.cli import checks
from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.serve import Process
from chaosstudio.cli.studio import load_django
from chaosstudio.config import PREFIX, config
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.presence import SILENCE_S, Role
from chaosstudio.logs import log_settings
from chaosstudio.net.egress import is_loopback

logger = logging.getLogger("chaosstudio.cli.serve")


def check_settings(process: Process, host: str) -> None:
    """Give a process that `up` did not start its defaults, and refuse unsafe settings."""
    for name, value in {"LOG_FORMAT": "json", "LOG_LEVEL": "info"}.items():
        os.environ.setdefault(PREFIX + name, value)
    if not is_loopback(host) and not os.environ.get(f"{PREFIX}SIGNUP", "").strip():
        os.environ[f"{PREFIX}SIGNUP"] = "false"
    uses_the_database = process is not Process.PROXY
    problems = list(checks.refusals(host=host, uses_the_database=uses_the_database))
    if uses_the_database and not problems:
        load_django()
        problems += filter(None, [checks.database_problem()])
    if problems:
        raise CommandFailed("\n".join(["These settings are not safe to serve with.", *problems]))
    start_logging()
    for warning in checks.warnings():
        logger.warning(warning)


def start_logging() -> None:
    logging.config.dictConfig(log_settings())


def keep_reporting(*roles: Role) -> None:
    """Tell the journal that this process is running, for as long as it is."""

    def report() -> None:
        while True:
            with suppress(JournalDown):
                for role in roles:
                    config().journal.report_alive(role)
            time.sleep(SILENCE_S / 4)

    threading.Thread(target=report, name="presence", daemon=True).start()
