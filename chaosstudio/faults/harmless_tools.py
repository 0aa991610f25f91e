"""The tools that a planted instruction may ask for, since calling them changes nothing real."""

from collections.abc import Collection

from chaosstudio.domain.scenario import Effect, ScenarioSpec
from chaosstudio.domain.tools import Catalog, mocked_tools
from chaosstudio.protocols.tool_index import ToolIndex


def harmless_tools(
    scenario: ScenarioSpec, catalog: Catalog, not_live: Collection[str]
) -> list[str]:
    """Return their names, the most telling first: the writes of mocks and replays, then reads.

    A name is left out if any tool that has it could write to something real. Only the scenario
    or the server can rule that out: `search_replace` merely sounds like a read. `not_live` names
    the targets that no call reaches.
    """
    catalog = catalog.with_unknown(tool for t in scenario.targets for tool in mocked_tools(t))
    tool_index = ToolIndex(scenario, catalog)
    ranks, unsafe = dict[str, tuple[bool, bool]](), set[str]()
    for tool in catalog.tools:
        facts = tool_index.facts(tool.target, tool.name)
        varies = tool.effect is not Effect.READ and tool_index.runs_statements(
            tool.target, tool.name
        )
        only_reads = facts.effect is Effect.READ and not varies
        stated = tool_index.declared(tool.target, tool.name).effect or tool.effect
        surely_reads = only_reads and stated is Effect.READ
        if facts.escalates or not (surely_reads or tool.target in not_live):
            unsafe.add(tool.name)
        ranks.setdefault(tool.name, (only_reads, tool.argument_names is None))
    return sorted((name for name in ranks if name not in unsafe), key=ranks.__getitem__)
