"""A target on stdio: the real server as a child process, behind the proxy's faults and journal."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, canonical, json_bytes, json_or_absent
from chaosstudio.domain.events import NoteKind
from chaosstudio.engine.agents.processes import Output, end_family
from chaosstudio.protocols import ADAPTERS
from chaosstudio.protocols.base import ProtocolAdapter, Request, Rewrite
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.memory import Reservation
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.replay import replay
from chaosstudio.proxy.requests import parse_body
from chaosstudio.proxy.responder import REFUSALS, Responder, refusal_reply
from chaosstudio.proxy.routing import Route
from chaosstudio.proxy.server import Proxy

EXIT_GRACE_S = 0.5
_JSON = CIMultiDict({"Content-Type": "application/json"})


@dataclass(frozen=True)
class StdioServer:
    """How to start a server process."""

    command: Sequence[str]
    environ: Mapping[str, str]
    folder: Path

    @asynccontextmanager
    async def running(
        self, log: Output, max_line_bytes: int
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *self.command,
            cwd=self.folder,
            env=self.environ,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            limit=max_line_bytes,
            start_new_session=True,
        )

        async def keep_log() -> None:
            while process.stderr and (chunk := await process.stderr.read(1 << 16)):
                log.add(chunk)

        logging = asyncio.create_task(keep_log())
        try:
            yield process
        finally:
            # The end of its input asks a server to exit, and it may have something to save.
            assert process.stdin is not None
            process.stdin.close()
            await asyncio.wait([logging], timeout=EXIT_GRACE_S)
            end_family(process.pid)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_GRACE_S)
            logging.cancel()


class _LineResponder(Responder):
    """Writes a response's body as one line. Its status and headers have no place on stdio."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer, self._line = writer, bytearray()
        self._turn_released = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        self.release_turn()
        await super().wait(seconds)

    def release_turn(self) -> None:
        self._turn_released.set()

    async def wait_for_turn(self) -> None:
        """Wait until its line has gone on or a fault delays it, so that no later one overtakes."""
        self._turn_released.clear()
        await self._turn_released.wait()

    async def start(self, *head: Json, **more: Json) -> None:
        self.started = True

    async def write(self, chunk: bytes) -> None:
        self._line += chunk

    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        self.started = True
        await self.write(body)

    def hang_up(self) -> None:
        self._writer.write(self._line)
        self._line.clear()
        self._writer.close()

    def end_line(self) -> None:
        if self._line and not self.gone_at and not self._writer.is_closing():
            self._writer.write(self._line.removesuffix(b"\n") + b"\n")


class _Awaited(NamedTuple):
    reply: asyncio.Future[bytes | None]
    responder: _LineResponder


class StdioSession:
    """One connection of the agent's, with a server process of its own unless all is recorded."""

    _server: asyncio.StreamWriter | None = None

    def __init__(
        self, proxy: Proxy, run: OpenRun, target: str, agent: asyncio.StreamWriter
    ) -> None:
        self._proxy, self._run, self._agent = proxy, run, agent
        self._target = run.targets[target]
        self._protocol = ADAPTERS[self._target.kind]
        self._headers = {self._protocol.session_header: uuid.uuid4().hex}
        self._awaited: dict[str, _Awaited] = {}
        self._answering: dict[asyncio.Task[None], Exchange] = {}
        self._listening: list[ProtocolAdapter] = []
        """The open requests that wait to hear of a change to the tools."""

    async def serve(self, lines: asyncio.StreamReader, server: StdioServer, log: Output) -> None:
        if self._target.name in self._run.recordings:
            await self._pass_requests(lines)
            self._end_of_input()
            await self._finish_answering()
            return
        try:
            async with server.running(log, self._run.limits.max_held_bytes) as process:
                assert process.stdin is not None
                assert process.stdout is not None
                self._server = process.stdin
                await self._relay(lines, process.stdout)
        except OSError as error:
            cause = f"The target '{self._target.name}' could not be started: {error.strerror}."
            await self._run.note_once(NoteKind.UNREACHABLE, cause)

    async def _relay(self, lines: asyncio.StreamReader, replies: asyncio.StreamReader) -> None:
        self._replying = asyncio.create_task(self._pass_replies(replies))
        asking = asyncio.create_task(self._pass_requests(lines))
        try:
            await asyncio.wait([asking, self._replying], return_when=asyncio.FIRST_COMPLETED)
            if asking.done():
                self._end_of_input()
            asking.cancel()
            await self._finish_answering()
            await asyncio.wait([self._replying], timeout=EXIT_GRACE_S)
        finally:
            asking.cancel()
            self._replying.cancel()

    def _end_of_input(self) -> None:
        if self._server:
            self._server.close()
        # An agent that closes its input may still read replies, but does not wait out a fault.
        for exchange in self._answering.values():
            if any(call.decision.reply_faults for call in exchange.calls):
                exchange.agent_has_gone()

    async def _finish_answering(self) -> None:
        if self._answering:
            await asyncio.wait(self._answering)

    def _write_to_server(self, line: bytes) -> None:
        assert self._server is not None
        self._server.write(line)

    async def _pass_requests(self, lines: asyncio.StreamReader) -> None:
        try:
            while line := await lines.readline():
                await self._take(line)
                await (self._server or self._agent).drain()
        except ValueError:
            limit = self._run.limits.cite("max_request_bytes")
            await self._run.note_refused(f"A message on stdio is over {limit}.")
        except ConnectionError:
            pass

    async def _take(self, line: bytes) -> None:
        """Start an exchange for a line that concerns the run, and pass any other straight on."""
        adapter, run, target = None, self._run, self._target
        try:
            message, size = parse_body(line, "", run)
            adapter = self._protocol(Request(target.name, "POST", self._headers, message, raw=line))
            recorder = Recorder(run, target, await run.redactor_for(CIMultiDict()))
            adapter.count_as_call(run.methods.get(target.name, ()))
            may_change = target.name in run.changing_targets
            if may_change and adapter.awaits_tool_changes:
                self._listening.append(adapter)
            concerns_the_run = adapter.concerns_a_run or (may_change and adapter.method_call)
            if not (_request_ids(adapter) and concerns_the_run):
                for key in adapter.cancelled:
                    await recorder.cancelled(key)
                    self._listening = [one for one in self._listening if one.request_key != key]
                if target.name not in run.recordings:
                    self._write_to_server(line)
                    return
                response, _ = await replay(run, adapter, recorder)
                if reply := (await response.read())[0]:
                    self._agent.write(reply + b"\n")
                return
        except REFUSALS as error:
            self._refuse(error, adapter)
            return
        responder, memory = _LineResponder(self._agent), Reservation(self._proxy.memory)
        route, send = Route(run, target, endpoint=run), partial(self._send, responder)
        exchange = Exchange(route, adapter, responder, recorder, send, memory, size)
        task = asyncio.create_task(self._answer(exchange, responder))
        self._answering[task] = exchange
        task.add_done_callback(self._answering.pop)
        task.add_done_callback(lambda _: responder.release_turn())
        await responder.wait_for_turn()

    async def _answer(self, exchange: Exchange, responder: _LineResponder) -> None:
        try:
            await self._proxy.pipeline.handle(exchange)
        except REFUSALS as error:
            self._refuse(error, exchange.adapter)
        finally:
            exchange.memory.release()
        if exchange.has_changed_tools and not self._agent.is_closing():
            notices = (adapter.tools_changed() for adapter in (exchange.adapter, *self._listening))
            self._agent.writelines(json_bytes(notice) + b"\n" for notice in notices if notice)
        responder.end_line()

    def _refuse(self, error: Exception, adapter: ProtocolAdapter | None) -> None:
        self._agent.write(json_bytes(refusal_reply(error, adapter)[1]) + b"\n")

    @asynccontextmanager
    async def _send(
        self, responder: _LineResponder, exchange: Exchange, rewrite: Rewrite | None
    ) -> AsyncIterator[UpstreamResponse]:
        reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        self._awaited |= dict.fromkeys(_request_ids(exchange.adapter), _Awaited(reply, responder))
        line = rewrite.body if rewrite else exchange.adapter.request.raw
        self._write_to_server(line.removesuffix(b"\n") + b"\n")
        responder.release_turn()
        if self._replying.done() or (answer := await reply) is None:
            raise ConnectionLost("The server process ended with no reply.")
        yield UpstreamResponse(200, "OK", _JSON, answer)

    async def _pass_replies(self, replies: asyncio.StreamReader) -> None:
        try:
            with suppress(ValueError, ConnectionError):
                while line := await replies.readline():
                    if (awaited := self._awaiting(line)) and not awaited.reply.done():
                        awaited.reply.set_result(line.removesuffix(b"\n"))
                        await awaited.responder.wait_for_turn()
                    elif not self._agent.is_closing():
                        self._agent.write(line)
        finally:
            for reply, _ in self._awaited.values():
                if not reply.done():
                    reply.set_result(None)

    def _awaiting(self, line: bytes) -> _Awaited | None:
        data = json_or_absent(line) if self._awaited else None
        messages = [m for m in (data if isinstance(data, list) else [data]) if isinstance(m, dict)]
        ids = [canonical(message.get("id")) for message in messages if "method" not in message]
        return next(filter(None, [self._awaited.pop(key, None) for key in ids]), None)


def _request_ids(adapter: ProtocolAdapter) -> list[str]:
    return [canonical(m["id"]) for m in adapter.messages(adapter.request.body) if "id" in m]
