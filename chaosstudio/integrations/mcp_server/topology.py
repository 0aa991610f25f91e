"""The tools for scenarios, faults and profiles."""

from uuid import UUID

from mcp.types import ToolAnnotations
from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import name_matches
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS
from chaosstudio.integrations.mcp_server.bounds import page
from chaosstudio.integrations.mcp_server.tool import ADDS, Listing, Reply, Tool, ask, list_of
from chaosstudio.integrations.rest import RestClient


def _outline(scenario: Reply) -> Reply:
    """Schemas are most of a scenario's bulk, and have a tool of their own."""
    names: dict[str, list[str]] = {}
    for tool in scenario.get("discovered_tools", ()):
        names.setdefault(tool["target"], []).append(tool["name"])
    return {**scenario, "discovered_tools": names}


class ListScenarios(Listing):
    """List the scenarios, newest first. Each is a task for an agent, and the targets it calls."""

    def call(self, api: RestClient) -> Reply:
        return list_of(api, "/scenarios", vars(self), only=("id", "name", "targets"))


class ReadScenario(Tool):
    """Read a scenario: its task, targets, facts about tools, and the names of discovered tools."""

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return _outline(ask(api, "GET", f"/scenarios/{self.scenario}"))


class CreateScenario(Tool, ScenarioSpec):
    """Create a scenario. If a target is an MCP server, call discover_tools next."""

    hints = ADDS

    def call(self, api: RestClient) -> Reply:
        return _outline(ask(api, "POST", "/scenarios", self))


class DiscoverTools(Tool):
    """Have the studio ask a scenario's MCP servers for their tools, and replace its stored list."""

    hints = ToolAnnotations(
        read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=True
    )

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return _outline(ask(api, "POST", f"/scenarios/{self.scenario}/discover"))


class ListDiscoveredTools(Tool):
    """List the tools that discover_tools found, with their schemas and whether they write."""

    scenario: UUID
    name: Name = "*"
    """A tool's name, or a glob."""
    after: int = Field(0, ge=0)
    """The `after` of the page before."""

    def call(self, api: RestClient) -> Reply:
        tools = ask(api, "GET", f"/scenarios/{self.scenario}").get("discovered_tools", ())
        named = [tool for tool in tools if name_matches(self.name, tool["name"])]
        return page(named[self.after :], range(self.after + 1, len(named) + 1), has_more=False)


class ListFaults(Tool):
    """List the faults and triggers that a profile can use, with the schema of each."""

    def call(self, api: RestClient) -> Reply:
        return {
            "faults": {
                name: {
                    "weight": fault.weight,
                    "target_kinds": list(fault.kinds),
                    "schema": fault.model_json_schema(),
                }
                for name, fault in FAULTS.items()
            },
            "triggers": {
                mode: {"label": trigger.label, "schema": trigger.model_json_schema()}
                for mode, trigger in TRIGGERS.items()
            },
        }


class ListProfiles(Listing):
    """List the profiles with their injections, newest first."""

    scenario: UUID | None = None

    def call(self, api: RestClient) -> Reply:
        return list_of(api, "/profiles", vars(self))


class CreateProfile(Tool, ProfileSpec):
    """Create a profile for a scenario: which calls get which fault, and when."""

    hints = ADDS

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return ask(api, "POST", "/profiles", self)


TOOLS: dict[str, type[Tool]] = {
    "list_scenarios": ListScenarios,
    "read_scenario": ReadScenario,
    "create_scenario": CreateScenario,
    "discover_tools": DiscoverTools,
    "list_discovered_tools": ListDiscoveredTools,
    "list_faults": ListFaults,
    "list_profiles": ListProfiles,
    "create_profile": CreateProfile,
}
