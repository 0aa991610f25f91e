from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.domain.kinds import KINDS
from chaosstudio.domain.reply import Delivery, Failure, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.protocols import PROTOCOLS


class ToolListChange(Fault):
    """The tool is renamed or removed for good, and the server announces that its list changed."""

    label = "Tool list change"
    weight = 2
    stage = Stage.REPLACE
    kinds = tuple(kind for kind in KINDS if PROTOCOLS[kind].has_tool_list)
    changes_tools = True
    invites_a_retry = False
    needed_when = {"suffix": ("mode", ["renamed"])}

    type: Literal["tool_list_change"] = "tool_list_change"
    mode: Literal["renamed", "removed"] = Field("renamed", title="The tool is")
    suffix: str = Field("_v2", pattern=r"^[A-Za-z0-9_.-]{1,20}$", title="Added to its name")

    def new_name(self, tool: str) -> str | None:
        return tool + self.suffix if self.mode == "renamed" else None

    @property
    def why_not_for_functions(self) -> str:
        return "Only a server has a list of tools to change. A function tool is the agent's own."

    def sentence(self, calls: str) -> str:
        if self.mode == "removed":
            return f"at {calls}, take the tool off the list for good, and announce that"
        return f"at {calls}, add {self.suffix} to the tool's name for good, and announce that"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        return replace(reply, failure=Failure(400, "Unknown tool", Delivery.PROTOCOL))
