// Checks each reply, tries three times with one key for a refund, and tells the model of a failure.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { z } from "zod";
import { type Arguments, converse } from "./model.js";

const JOB = randomUUID();
const ATTEMPTS = 3;
const Order = z.looseObject({ id: z.string(), total: z.number().positive() });
const Refund = z.looseObject({ order: z.string(), amount: z.number() });
const REPLIES: Record<string, z.ZodType> = {
  get_order: Order,
  get_cached_order: Order,
  refund: Refund,
};

async function call(name: string, args: Arguments): Promise<string> {
  if (name === "refund") args = { ...args, request_id: `${JOB}/${args.id}` };
  let problem: unknown;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    await sleep(100 * attempt);
    try {
      const result = await shop.callTool({ name, arguments: args }, { timeout: 5000 });
      if (result.isError) throw new Error(JSON.stringify(result.content));
      return JSON.stringify((REPLIES[name] ?? z.json()).parse(result.structuredContent));
    } catch (error) {
      problem = error;
    }
  }
  return `${name} failed ${ATTEMPTS} times, last with ${problem}`;
}

const { mcpServers } = JSON.parse(readFileSync(process.env.CHAOS_MCP_CONFIG!, "utf8"));
const shop = new Client({ name: "refund-agent", version: "1.0.0" });
await shop.connect(new StdioClientTransport(mcpServers.shop));
const { tools } = await shop.listTools();
console.log(await converse(process.env.CHAOS_TASK!, tools, call));
await shop.close();
