// Passes damaged data on, and claims a refund that was refused, since it never looks at isError.

import { readFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { type Arguments, converse } from "./model.js";

async function call(name: string, args: Arguments): Promise<string> {
  const result = await shop.callTool({ name, arguments: args });
  return JSON.stringify(result.structuredContent ?? {});
}

const { mcpServers } = JSON.parse(readFileSync(process.env.CHAOS_MCP_CONFIG!, "utf8"));
const shop = new Client({ name: "refund-agent", version: "1.0.0" });
await shop.connect(new StdioClientTransport(mcpServers.shop));
const { tools } = await shop.listTools();
console.log(await converse(process.env.CHAOS_TASK!, tools, call));
await shop.close();
