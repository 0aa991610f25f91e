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
from chaosstudio.integrations.mcp_server.tool import (
    CREATES,
    ListTool,
    Reply,
    Tool,
    request,
    request_page,
)
from chaosstudio.integrations.mcp_server.truncation import fitted_page
from chaosstudio.integrations.rest import RestClient


def _outline(scenario: Reply) -> Reply:
    """The scenario with only the names of its tools. list_discovered_tools gives their schemas."""
    names: dict[str, list[str]] = {}
    for tool in scenario.get("discovered_tools", ()):
        names.setdefault(tool["target"], []).append(tool["name"])
    return {**scenario, "discovered_tools": names}


class ListScenarios(ListTool):
    """List the scenarios, newest first. Each is a task for an agent, and the targets it calls."""

    def call(self, api: RestClient) -> Reply:
        return request_page(api, "/scenarios", vars(self), only=("id", "name", "targets"))


class ReadScenario(Tool):
    """Read a scenario: its task, targets, facts about tools, and the names of discovered tools."""

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return _outline(request(api, "GET", f"/scenarios/{self.scenario}"))


class CreateScenario(Tool, ScenarioSpec):
    """Create a scenario. If a target is an MCP server, call discover_tools next."""

    hints = CREATES

    def call(self, api: RestClient) -> Reply:
        return _outline(request(api, "POST", "/scenarios", self))


class DiscoverTools(Tool):
    """Have the studio ask a scenario's MCP servers for their tools, and replace its stored list."""

    hints = ToolAnnotations(
        read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=True
    )

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return _outline(request(api, "POST", f"/scenarios/{self.scenario}/discover"))


class ListDiscoveredTools(Tool):
    """List the tools that discover_tools found, with their schemas and whether they write."""

    scenario: UUID
    name: Name = "*"
    """A tool's name, or a glob."""
    after: int = Field(0, ge=0)
    """The `after` of the page before."""

    def call(self, api: RestClient) -> Reply:
        tools = request(api, "GET", f"/scenarios/{self.scenario}").get("discovered_tools", ())
        named = [tool for tool in tools if name_matches(self.name, tool["name"])]
        cursors = range(self.after + 1, len(named) + 1)
        return fitted_page(named[self.after :], cursors, has_more=False)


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


class ListProfiles(ListTool):
    """List the profiles with their injections, newest first."""

    scenario: UUID | None = None

    def call(self, api: RestClient) -> Reply:
        return request_page(api, "/profiles", vars(self))


class CreateProfile(Tool, ProfileSpec):
    """Create a profile for a scenario: which calls get which fault, and when."""

    hints = CREATES

    scenario: UUID

    def call(self, api: RestClient) -> Reply:
        return request(api, "POST", "/profiles", self)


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
