"""The proxy process."""

import asyncio
import gc
import resource
import signal
import sys
from contextlib import suppress

from chaosstudio.cli.ports import require_free
from chaosstudio.cli.serve import SWITCH_INTERVAL_S
from chaosstudio.cli.serve.startup import start_logging
from chaosstudio.cli.studio import starting_up
from chaosstudio.config import config


def run_proxy(host: str, port: int) -> None:
    start_logging()
    with starting_up():
        import uvloop

        from chaosstudio.proxy.server import running_proxy

    async def run() -> None:
        stop, settings = asyncio.Event(), config()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running_proxy(
            settings.journal,
            settings.egress,
            settings.limits,
            host=host,
            port=port,
            public_url=settings.variables.proxy_url,
            reports=True,
        ) as proxy:
            proxy.metrics_token = settings.variables.metrics_token
            proxy.shutdown_grace_s = settings.variables.shutdown_grace_s
            await stop.wait()

    require_free(host, port, "--port")
    allow_many_files()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # Most objects live for milliseconds, so collections can be rare. Each must also be small,
    # since every call in flight waits for it.
    gc.set_threshold(8_000, 1, 50)
    uvloop.run(run())


def allow_many_files() -> None:
    """Raise the limit of open files, usually 1,024. Each call in flight has two sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**63, 65_536)), hard))
