"""A client that costs less than the proxy that it measures."""

import asyncio
import re
from typing import Self
from urllib.parse import urlsplit

from benchmarks.rig import CALL


class Line:
    """One connection, on which CALL is made again and again."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        head = f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        self._request = f"{head}Content-Length: {len(CALL)}\r\n\r\n".encode() + CALL
        self._port = address.port

    async def __aenter__(self) -> Self:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._writer.close()

    async def call(self) -> int:
        """Gives the status."""
        self._writer.write(self._request)
        head = await self._reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"content-length: (\d+)", head, re.IGNORECASE):
            await self._reader.readexactly(int(length[1]))
        else:
            await self._reader.readuntil(b"0\r\n\r\n")
        return int(head.split()[1])


async def make_calls(url: str, count: int, connections: int) -> None:
    async def one_line() -> None:
        async with Line(url) as line:
            for _ in range(count // connections):
                await line.call()

    await asyncio.gather(*(one_line() for _ in range(connections)))
