"""A request that is no call, to a target that a fault has crashed."""

from chaosstudio.domain.reply import Reply
from chaosstudio.faults.chain import FaultChain
from chaosstudio.proxy.exchange import Arrival
from chaosstudio.proxy.headers import json_headers
from chaosstudio.proxy.recollection import Aftermath
from chaosstudio.proxy.relay import Relay


class Outage(Relay):
    def __init__(self, arrival: Arrival, aftermath: Aftermath) -> None:
        super().__init__(arrival, [])
        self._reply, _ = FaultChain([aftermath.firing]).land(Reply(session_lost=aftermath.is_over))

    async def serve(self) -> None:
        if self._reply.failure is None:
            self.agent.reset()
            return
        status, message = self.dialogue.word(self._reply.failure)
        await self.agent.send(status, json_headers(), self.dialogue.encode(message))
