import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";
import * as defences from "./defences.js";
import { chooseModel } from "./model.js";

for (const failures of [2, 0, 99]) {
  const keys: unknown[] = [];
  const tools = defences.defended({
    get_order: tool({ inputSchema: z.object({ id: z.string() }), execute: async () => ({ total: 42.5 }) }),
    refund: tool({
      inputSchema: z.object({ id: z.string(), amount: z.number(), request_id: z.string().optional() }),
      execute: async ({ amount, request_id }) => {
        if (keys.push(request_id) <= failures) throw new Error("Down");
        return { amount };
      },
    }),
  });
  const { text } = await generateText({ model: chooseModel(), prompt: "Refund A-1001.", tools, stopWhen: stepCountIs(10) });
  console.log(JSON.stringify([text, keys]));
}
