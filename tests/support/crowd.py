"""Many agents at once, each on a connection of its own."""

import asyncio
import json
import resource
import threading
from contextlib import contextmanager
from itertools import count
from urllib.parse import urlsplit

import httpx

from tests.support.wire import call_body, send


def raw_call(url, arguments, version="1.1", headers=""):
    address, body = urlsplit(url), json.dumps(call_body(arguments=arguments))
    head = f"POST {address.path} HTTP/{version}\r\nHost: {address.netloc}\r\n{headers}"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def all_at_once(urls):
    """The status of one call to each. None is sent until all are connected."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))

    async def call_all():
        lines = [await asyncio.open_connection("127.0.0.1", urlsplit(url).port) for url in urls]
        for number, (url, (_, writer)) in enumerate(zip(urls, lines, strict=True)):
            writer.write(raw_call(url, {"number": number}))
        statuses = [int((await reader.readline()).split()[1]) for reader, _ in lines]
        for _, writer in lines:
            writer.close()
        return statuses

    return asyncio.run(asyncio.wait_for(call_all(), 120))


@contextmanager
def calling(url, agents=4):
    """Keeps calling, whatever happens. Yields the status of each numbered call that got one."""
    statuses, numbers, stop = {}, count(), threading.Event()

    def agent():
        while not stop.wait(0.01):
            number = next(numbers)
            try:
                received = send(url, call_body(arguments={"number": number}))
            except httpx.TransportError:
                continue
            if not received.broke_off:
                statuses[number] = received.status

    threads = [threading.Thread(target=agent) for _ in range(agents)]
    for thread in threads:
        thread.start()
    try:
        yield statuses
    finally:
        stop.set()
        for thread in threads:
            thread.join()
