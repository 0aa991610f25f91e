"""Applying a run's fix to a copy of an example, as its `usage` says."""

import re

from chaosstudio.diagnosis.fix_plan import FixPlan

FRAMEWORK_OF = {"typescript": "mcp_typescript"}
NEW_TRANSPORT = "const newTransport = () => new StdioClientTransport(mcpServers.shop);\n"

# By example: words of the usage, and if it has them, what to replace in the agent, and with what.
EDITS = {
    "openai_agents": [
        ("defences.defended_server(", "with MCPServerStreamableHttp(", "with {}"),
        (
            'RunConfig(tool_not_found_behavior="return_error_to_model")',
            '"CHAOS_TASK"])',
            '"CHAOS_TASK"], run_config=__import__("agents").{})',
        ),
    ],
    "langchain": [
        ("defences.retried(client.get_tools)", "client.get_tools()", "{}"),
        ("middleware=[defences.Defences()]", "=INSTRUCTIONS", "=INSTRUCTIONS, {}"),
    ],
    "pydantic_ai": [("capabilities=[defences.Defences()]", "=[shop]", "=[shop], {}")],
    "vercel_ai": [
        ("defences.retried(() => client.tools())", "shop.tools()", "(client => {})(shop)"),
        ("tools: defences.defended(tools)", "  tools,", "  {},"),
        ("tools: defences.defended(tools, connect)", "  tools,", "  {},"),
    ],
    "typescript": [
        ("defences.retried(() => client.listTools())", "shop.listTools()", "(client => {})(shop)"),
        ("defences.defended(client)", "tools, call)", "tools, (client => {})(shop))"),
        ("defences.defended(client, newTransport)", "tools, call)", "tools, (client => {})(shop))"),
    ],
}
REPORTING = {
    "py": lambda agent: re.sub(
        r"(?m)^    (.*main\(\)\)?)$",
        r"    try:\n        \1\n    except* defences.ToolsUnavailable:\n"
        r"        print(defences.CANNOT_START)",
        agent,
    ),
    "ts": lambda agent: (
        'process.on("uncaughtException", (error) => {\n'
        "  if (!(error instanceof defences.ToolsUnavailable)) throw error;\n"
        f"  console.log(error.message);\n  process.exit(0);\n}});\n{agent}"
    ),
}


def apply_fix(folder, example, fix):
    """Save the fix's module, and write `fixed` from `fragile`."""
    modules = FixPlan.model_validate(fix).all_code
    [code] = [vars(one) for one in modules if one.framework == FRAMEWORK_OF.get(example, example)]
    (folder / code["file"]).write_text(code["code"])
    suffix = code["file"].rpartition(".")[2]
    agent = (folder / f"fragile.{suffix}").read_text()
    agent = agent.replace("with MCPServerStdio(", "with MCPServerStreamableHttp(")  # Alike here.
    for words, old, new in EDITS[example]:
        if words in code["usage"]:
            assert agent.count(old) == 1
            agent = agent.replace(old, new.format(words))
    if "ToolsUnavailable" in code["usage"]:
        agent = REPORTING[suffix](agent)
    own = NEW_TRANSPORT if example == "typescript" else ""
    (folder / f"fixed.{suffix}").write_text(f"{code['usage'].splitlines()[0]}\n{own}{agent}")
