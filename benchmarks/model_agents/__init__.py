"""Twenty agents with function tools and a scripted model: 15 with one planted bug, and 5 sound.

A model wrote this set without sight of the search, the judge or their results, knowing only the
faults. So it measures the search only while neither is tuned to the other.

`workflows` has the tasks and their tools, and `agents` the bugs. `model` decides each reply,
`server` serves it as OpenAI's chat completions, and `loop` is the agent's own code.
"""

from benchmarks.model_agents.agents import AGENTS
from benchmarks.model_agents.loop import run
from benchmarks.model_agents.server import serving

__all__ = ["AGENTS", "run", "serving"]
