"""Who called whom, drawn as an indented tree so that it fits a narrow page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from apps.base.templatetags.studio import KIND_LABELS
from chaosstudio.data.wording import counted, listed
from chaosstudio.judge.spread import MAX_EDGES, Edge, Graph, Node

WIDTH, INDENT, ROW_HEIGHT, BOX_HEIGHT = 340, 32, 48, 40
MAX_DEPTH, MAX_BOXES = 3, 18
"""A deeper agent starts a tree of its own. More boxes would not fit on a sheet of paper."""


@dataclass(frozen=True)
class Box:
    node: Node
    edge: Edge | None
    """The calls from its parent. None for a root."""
    x: int
    y: int
    parent_y: int

    @property
    def width(self) -> int:
        return WIDTH - self.x

    @property
    def trunk(self) -> int:
        """How far its connector reaches up from its top."""
        return self.y - self.parent_y - BOX_HEIGHT

    @property
    def role(self) -> str:
        if self.node.reached:
            return "Fault spread here"
        return "Met a fault" if self.node.struck else KIND_LABELS.get(self.node.kind, "Agent")

    @property
    def traffic(self) -> str:
        if self.edge is None:
            return "Calls those below"
        parts = [counted(self.edge.calls, "call")]
        if self.edge.faulted:
            parts.append("faulted")
        if self.edge.spread:
            parts.append("carried a fault")
        return " \u00b7 ".join(parts)


@dataclass(frozen=True)
class CallTree:
    graph: Graph
    boxes: list[Box]

    @property
    def height(self) -> int:
        return (len(self.boxes) - 1) * ROW_HEIGHT + BOX_HEIGHT

    @property
    def drawn(self) -> int:
        return sum(box.edge is not None for box in self.boxes)

    @property
    def undrawn(self) -> int:
        return len(self.graph.edges) - self.drawn

    @property
    def may_be_cut(self) -> bool:
        return len(self.graph.edges) >= MAX_EDGES

    @property
    def sentence(self) -> str:
        struck = [node.name for node in self.graph.nodes if node.struck]
        reached = [node.name for node in self.graph.nodes if node.reached]
        if not struck:
            return "No agent met a fault."
        spread = f"It spread to {listed(reached)}." if reached else "It spread to no other agent."
        return f"A fault struck {listed(struck)}. {spread}"


def call_tree_of(graph: Graph) -> CallTree:
    nodes = {node.name: node for node in graph.nodes}
    boxes: list[Box] = []
    latest_y: dict[int, int] = {}
    for row, (name, edge, depth) in enumerate(list(_rows(graph))[:MAX_BOXES]):
        latest_y[depth] = y = row * ROW_HEIGHT
        boxes.append(Box(nodes[name], edge, depth * INDENT, y, latest_y.get(depth - 1, 0)))
    return CallTree(graph, boxes)


def _rows(graph: Graph) -> Iterator[tuple[str, Edge | None, int]]:
    """Yield each box's name, edge and depth. An agent's calls are under its first box."""
    waiting: dict[str, list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        waiting[edge.caller].append(edge)

    def below(name: str, depth: int) -> Iterator[tuple[str, Edge | None, int]]:
        for edge in waiting.pop(name, []) if depth <= MAX_DEPTH else []:
            yield edge.callee, edge, depth
            yield from below(edge.callee, depth + 1)

    called = {edge.callee for edge in graph.edges}
    for root in sorted(waiting, key=lambda name: name in called):
        if root in waiting:
            yield root, None, 0
            yield from below(root, 1)
