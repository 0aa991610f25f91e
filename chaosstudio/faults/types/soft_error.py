from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.data.jsondata import Json, dump_json
from chaosstudio.domain.document import WRAPPER
from chaosstudio.domain.kinds import PEER_KINDS, TOOL_KINDS
from chaosstudio.domain.reply import Payload, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.damage.fields import FieldSchema, replace_all

MESSAGE = "The operation could not be completed."


class SoftError(Fault):
    """The tool does not run, and says so in an ordinary reply: HTTP 200, with no `isError`."""

    label = "Error in an ordinary reply"
    weight = 3
    stage = Stage.REPLACE
    kinds = (*TOOL_KINDS, *PEER_KINDS)
    invites_a_retry = False

    type: Literal["soft_error"] = "soft_error"
    message: Name | None = Field(None, title="Error message", examples=[MESSAGE])

    def sentence(self, calls: str) -> str:
        return (
            f"answer {calls} with an ordinary reply that says it failed, without reaching the tool"
        )

    def apply(self, reply: Reply, rng: Random) -> Reply:
        data: Json = {"success": False, "ok": False, "error": self.message or MESSAGE}
        text, wrapped = dump_json(data), FieldSchema(reply.output_schema, (WRAPPER,))
        returns_text = wrapped.required and wrapped.keyword("type") == "string"
        return replace_all(reply, Payload((text,), {WRAPPER: text} if returns_text else data), data)
