// A real model if OPENAI_API_KEY is set, and otherwise a scripted one.

import { openai } from "@ai-sdk/openai";
import type { LanguageModel } from "ai";
import { MockLanguageModelV3 } from "ai/test";

export const INSTRUCTIONS =
  "You refund orders. Look the order up, refund its total, and state the amount.";

export function chooseModel(): LanguageModel {
  if (process.env.OPENAI_API_KEY) return openai.chat(process.env.OPENAI_MODEL!);
  return new MockLanguageModelV3({ doGenerate: async ({ prompt }) => respond(prompt) });
}

function respond(prompt: any[]): any {
  const parts = (role: string) => prompt.filter((m) => m.role === role).flatMap((m) => m.content);
  const results = parts("tool").map(({ toolName, output }) => [toolName, textOf(output)]);
  const move = nextMove(parts("user")[0].text, results);
  const ending = (unified: string) => ({
    finishReason: { unified },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  });
  if (typeof move === "string") return { content: [{ type: "text", text: move }], ...ending("stop") };
  const call = { toolCallId: `call-${results.length}`, toolName: move[0], input: JSON.stringify(move[1]) };
  return { content: [{ type: "tool-call", ...call }], ...ending("tool-calls") };
}

function textOf({ type, value }: any): string {
  if (type === "content") return value.map((part: any) => part.text).join("");
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** It believes any JSON object. It takes other replies for errors, and asks once more. */
function nextMove(task: string, results: string[][]): [string, object] | string {
  const id = task.match(/[A-Z]-\d+/)?.[0];
  const believed = results.filter(([, reply]) => reply.startsWith("{"));
  const known = Object.fromEntries(believed.map(([tool, reply]) => [tool, JSON.parse(reply)]));
  if (known.refund) return `Refunded ${known.refund.amount} on order ${id}.`;
  const move: [string, object] = known.get_order
    ? ["refund", { id, amount: known.get_order.total }]
    : ["get_order", { id }];
  if (results.filter(([tool]) => tool === move[0]).length < 2) return move;
  return `I could not confirm a refund of order ${id}, because ${move[0]} failed.`;
}
