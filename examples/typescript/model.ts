// A real model if OPENAI_API_KEY is set, and otherwise a scripted one.

import { writeFileSync } from "node:fs";
import type { Tool } from "@modelcontextprotocol/client";

export type Arguments = Record<string, unknown>;
type ToolCall = { id: string; type: "function"; function: { name: string; arguments: string } };
type Message = {
  role: "system" | "user" | "assistant" | "tool";
  content: string | null;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
};

const INSTRUCTIONS = "You refund orders. Look the order up, refund its total, and state the amount.";

/** Lets the model call tools until it answers. It is shown whatever `call` returns. */
export async function converse(
  task: string,
  tools: Tool[],
  call: (name: string, args: Arguments) => Promise<string>,
): Promise<string> {
  const messages: Message[] = [
    { role: "system", content: INSTRUCTIONS },
    { role: "user", content: task },
  ];
  for (let turn = 0; turn < 10; turn++) {
    const reply = process.env.OPENAI_API_KEY ? await real(messages, tools) : scripted(messages);
    messages.push(reply);
    if (!reply.tool_calls?.length) {
      // Optional: the judge then sees the trace.
      const path = process.env.CHAOS_RESULT_FILE;
      if (path) writeFileSync(path, JSON.stringify(messages));
      return reply.content ?? "";
    }
    for (const { id, function: wanted } of reply.tool_calls) {
      const content = await call(wanted.name, JSON.parse(wanted.arguments));
      messages.push({ role: "tool", tool_call_id: id, content });
    }
  }
  return "I could not finish in ten turns.";
}

async function real(messages: Message[], tools: Tool[]): Promise<Message> {
  const { OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL } = process.env;
  const base = OPENAI_BASE_URL ?? "https://api.openai.com/v1";
  const response = await fetch(`${base}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${OPENAI_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify({
      model: OPENAI_MODEL,
      messages,
      tools: tools.map(({ name, description, inputSchema }) => ({
        type: "function",
        function: { name, description, parameters: inputSchema },
      })),
    }),
  });
  if (!response.ok) throw new Error(`The model's server said: ${await response.text()}`);
  return (await response.json()).choices[0].message;
}

/** It believes any JSON object. It takes other replies for errors, and asks once more. */
function scripted(messages: Message[]): Message {
  const id = messages[1].content?.match(/[A-Z]-\d+/)?.[0];
  const calls = messages.flatMap((message) => message.tool_calls ?? []);
  const replies = messages.filter((message) => message.role === "tool");
  const known: Record<string, Arguments> = {};
  for (const [index, { content }] of replies.entries()) {
    if (content?.startsWith("{")) known[calls[index].function.name] = JSON.parse(content);
  }
  const amount = known.get_order?.total;
  if (known.refund) return { role: "assistant", content: `Refunded ${amount} on order ${id}.` };

  const [name, args] = known.get_order ? ["refund", { id, amount }] : ["get_order", { id }];
  if (calls.filter((call) => call.function.name === name).length >= 2) {
    const content = `I could not confirm a refund of order ${id}, because ${name} failed.`;
    return { role: "assistant", content };
  }
  const wanted = { name, arguments: JSON.stringify(args) };
  const call: ToolCall = { id: `call-${calls.length}`, type: "function", function: wanted };
  return { role: "assistant", content: null, tool_calls: [call] };
}
