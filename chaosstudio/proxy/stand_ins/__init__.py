"""Answering from a recording in the upstream's place. Faults and the record see no difference."""

from chaosstudio.protocols.base import Dialogue
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.stand_ins.base import StandIn
from chaosstudio.proxy.stand_ins.http import HttpStandIn
from chaosstudio.proxy.stand_ins.mcp import McpStandIn

_STAND_INS: dict[str, type[StandIn]] = {"mcp": McpStandIn, "http": HttpStandIn}


def stand_in_for(run: OpenRun, dialogue: Dialogue, recorder: Recorder) -> StandIn | None:
    recording = run.recordings.get(dialogue.request.target)
    return _STAND_INS[recording.kind](run, recording, dialogue, recorder) if recording else None
