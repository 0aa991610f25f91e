// Pays twice when a refund's reply is lost, and passes damaged data on.

import { createMCPClient } from "@ai-sdk/mcp";
import { generateText, stepCountIs } from "ai";
import { chooseModel, INSTRUCTIONS } from "./model.js";

const connect = () =>
  createMCPClient({ transport: { type: "http", url: process.env.CHAOS_URL_SHOP! } });

const shop = await connect();
const tools = await shop.tools();
const { text } = await generateText({
  model: chooseModel(),
  system: INSTRUCTIONS,
  prompt: process.env.CHAOS_TASK!,
  tools,
  stopWhen: stepCountIs(10),
});
console.log(text);
await shop.close();
