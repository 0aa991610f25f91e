"""Serves the model and both workers, and starts the sample shop unless SHOP_URL names one."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import uvicorn
from model import chat
from starlette.applications import Starlette
from starlette.routing import Route
from workers import worker


def main() -> None:
    port = int(os.environ.get("SWARM_PORT", "9100"))
    origin = f"http://127.0.0.1:{port}"
    routes = [
        Route("/v1/chat/completions", chat, methods=["POST"]),
        worker(origin, "clerk", "Looks up an order."),
        worker(origin, "cashier", "Pays an amount back."),
    ]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that `kill` stops the shop too.
    with ExitStack() as stack:
        if not os.environ.get("SHOP_URL"):
            stack.callback(subprocess.Popen(["chaosstudio", "shop"]).terminate)
        uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=port, access_log=False)


if __name__ == "__main__":
    main()
