"""MCP over stdio: the real server as a child process, behind the proxy's faults and journal."""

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
from chaosstudio.protocols.base import Dialogue, Request, Rewrite
from chaosstudio.protocols.mcp import McpDialogue
from chaosstudio.proxy.admission import parse_body
from chaosstudio.proxy.agent import AgentLink
from chaosstudio.proxy.exchange import Arrival, Forward
from chaosstudio.proxy.incoming import BrokeOff
from chaosstudio.proxy.memory import Holding
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.refusal import REFUSALS, word_refusal
from chaosstudio.proxy.server import Proxy
from chaosstudio.proxy.stand_ins import stand_in_for
from chaosstudio.proxy.upstream_connection import UpstreamResponse

EXIT_GRACE_S = 0.5
_JSON = CIMultiDict({"Content-Type": "application/json"})


@dataclass(frozen=True)
class StdioServer:
    command: Sequence[str]
    environ: Mapping[str, str]
    folder: Path

    @asynccontextmanager
    async def running(
        self, log: Output, longest_line: int
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *self.command,
            cwd=self.folder,
            env=self.environ,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            limit=longest_line,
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


class _StdioAgent(AgentLink):
    """There is no status on stdio. The JSON-RPC error in a failure's body is all that arrives."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer, self._line = writer, bytearray()
        self._aside = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        self.step_aside()
        await super().wait(seconds)

    def step_aside(self) -> None:
        self._aside.set()

    async def out_of_the_way(self) -> None:
        """Until its line has gone on, or a fault holds it back. No later line may overtake it."""
        self._aside.clear()
        await self._aside.wait()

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
    agent: _StdioAgent


class StdioSession:
    """One connection of the agent's, with a server process of its own unless all is recorded."""

    _server: asyncio.StreamWriter | None = None

    def __init__(
        self, proxy: Proxy, run: OpenRun, target: str, agent: asyncio.StreamWriter
    ) -> None:
        self._proxy, self._run, self._agent = proxy, run, agent
        self._target = run.targets[target]
        self._headers = {"Mcp-Session-Id": uuid.uuid4().hex}
        self._awaited: dict[str, _Awaited] = {}
        self._answering: dict[asyncio.Task[None], AgentLink] = {}

    async def serve(self, lines: asyncio.StreamReader, server: StdioServer, log: Output) -> None:
        if self._target.name in self._run.recordings:
            await self._pass_requests(lines)
            self._hear_no_more()
            await self._finish_answering()
            return
        try:
            async with server.running(log, self._run.plan.limits.max_held_bytes) as process:
                assert process.stdin is not None
                assert process.stdout is not None
                self._server = process.stdin
                await self._relay(lines, process.stdout)
        except OSError as error:
            cause = f"The target '{self._target.name}' could not be started: {error.strerror}."
            await self._run.remark(NoteKind.UNREACHABLE, cause)

    async def _relay(self, lines: asyncio.StreamReader, replies: asyncio.StreamReader) -> None:
        self._replying = asyncio.create_task(self._pass_replies(replies))
        asking = asyncio.create_task(self._pass_requests(lines))
        try:
            await asyncio.wait([asking, self._replying], return_when=asyncio.FIRST_COMPLETED)
            if asking.done():
                self._hear_no_more()
            asking.cancel()
            await self._finish_answering()
            await asyncio.wait([self._replying], timeout=EXIT_GRACE_S)
        finally:
            asking.cancel()
            self._replying.cancel()

    def _hear_no_more(self) -> None:
        if self._server:
            self._server.close()
        for agent in self._answering.values():
            self._proxy.dispatcher.abandon(agent, only_if_struck=True)

    async def _finish_answering(self) -> None:
        if self._answering:
            await asyncio.wait(self._answering)

    def _tell_server(self, line: bytes) -> None:
        assert self._server is not None
        self._server.write(line)

    async def _pass_requests(self, lines: asyncio.StreamReader) -> None:
        try:
            while line := await lines.readline():
                await self._take(line)
                await (self._server or self._agent).drain()
        except ValueError:
            limit = self._run.plan.limits.cite("max_request_bytes")
            await self._run.refused(f"A message on stdio is over {limit}.")
        except ConnectionError:
            pass

    async def _take(self, line: bytes) -> None:
        dialogue, run = None, self._run
        try:
            message, size = parse_body(line, "", run)
            dialogue = McpDialogue(Request(self._target.name, "POST", self._headers, message))
            recorder = Recorder(run, self._target.name, await run.redactor_for(CIMultiDict()))
            ids = [canonical(m["id"]) for m in dialogue.messages(message) if "id" in m]
            stand_in = stand_in_for(run, dialogue, recorder)
            if not (ids and dialogue.bears_on_a_run):
                for key in dialogue.cancelled:
                    await recorder.cancelled(key)
                if stand_in is None:
                    self._tell_server(line)
                elif reply := (await (await stand_in.answer()).read())[0]:
                    self._agent.write(reply + b"\n")
                return
        except REFUSALS as error:
            self._refuse(error, dialogue)
            return
        agent = _StdioAgent(self._agent)
        forward: Forward = partial(self._ask, line, ids, agent)
        arrival = Arrival(
            agent=agent,
            forward=stand_in.forward if stand_in else forward,
            method="POST",
            size=size,
            run=run,
            door=run.plan.run_id,
            target=self._target,
            dialogue=dialogue,
            recorder=recorder,
            holding=Holding(self._proxy.memory),
        )
        task = asyncio.create_task(self._answer(arrival, agent))
        self._answering[task] = agent
        task.add_done_callback(self._answering.pop)
        task.add_done_callback(lambda _: agent.step_aside())
        await agent.out_of_the_way()

    async def _answer(self, arrival: Arrival, agent: _StdioAgent) -> None:
        try:
            await self._proxy.dispatcher.see_through(arrival)
        except REFUSALS as error:
            self._refuse(error, arrival.dialogue)
        finally:
            arrival.holding.release()
        agent.end_line()

    def _refuse(self, error: Exception, dialogue: Dialogue | None) -> None:
        self._agent.write(json_bytes(word_refusal(error, dialogue)[1]) + b"\n")

    @asynccontextmanager
    async def _ask(
        self, line: bytes, ids: Sequence[str], agent: _StdioAgent, rewrite: Rewrite | None
    ) -> AsyncIterator[UpstreamResponse]:
        reply: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        self._awaited |= dict.fromkeys(ids, _Awaited(reply, agent))
        self._tell_server((rewrite.body if rewrite else line).removesuffix(b"\n") + b"\n")
        agent.step_aside()
        if self._replying.done() or (answer := await reply) is None:
            raise BrokeOff("The server process ended with no reply.")
        yield UpstreamResponse(200, "OK", _JSON, answer)

    async def _pass_replies(self, replies: asyncio.StreamReader) -> None:
        try:
            with suppress(ValueError, ConnectionError):
                while line := await replies.readline():
                    if (awaited := self._claimant_of(line)) and not awaited.reply.done():
                        awaited.reply.set_result(line.removesuffix(b"\n"))
                        await awaited.agent.out_of_the_way()
                    elif not self._agent.is_closing():
                        self._agent.write(line)
        finally:
            for reply, _ in self._awaited.values():
                if not reply.done():
                    reply.set_result(None)

    def _claimant_of(self, line: bytes) -> _Awaited | None:
        data = json_or_absent(line) if self._awaited else None
        messages = [m for m in (data if isinstance(data, list) else [data]) if isinstance(m, dict)]
        ids = [canonical(message.get("id")) for message in messages if "method" not in message]
        return next(filter(None, [self._awaited.pop(key, None) for key in ids]), None)
