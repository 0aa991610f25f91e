import { AsyncLocalStorage } from "node:async_hooks";
import type { ToolSet } from "ai";

type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

/** The data in a function's result, or in an MCP tool's. */
function dataIn(reply: any): unknown {
  let data = reply;
  if (Array.isArray(reply?.content)) {
    const text = reply.content.map((part: any) => part.text ?? "").join("");
    if (reply.isError) throw new Error(text);
    data = reply.structuredContent ?? text;
    // A server's wrapper for a list or a text.
    if (reply.structuredContent && Object.keys(data).join() === "result") data = data.result;
  }
  try {
    return typeof data === "string" ? JSON.parse(data) : data;
  } catch {
    return data;
  }
}

/** Leads each call through the defences. The SDK tells the model of one that still throws. */
// unless fresh_session
export function defended<T extends ToolSet>(tools: T): T {
  const invoke = async (name: string, args: any, options: any) => tools[name].execute!(args, options);
// end
// if fresh_session
export function defended<T extends ToolSet>(tools: T, connect: () => Promise<any>): T {
  let isBroken = false;
  async function invoke(name: string, args: any, options: any) {
    const fresh = isBroken ? await connect() : undefined;
    try {
      return await { ...tools, ...(await fresh?.tools()) }[name].execute(args, options);
    } catch (error) {
      isBroken = true;
      throw error;
    } finally {
      await fresh?.close();
    }
  }
// end
  const current = new AsyncLocalStorage<Call>();
  const call = defend((name, args) => current.getStore()!(name, args));
  const guarded = (name: string) => async (input: any, options: any) => {
    let last: [unknown, unknown] | undefined;
    const send: Call = async (wanted, args) => {
      const reply = await invoke(wanted, args, options);
      last = [dataIn(reply), reply];
      return last[0];
    };
    const data = await current.run(send, () => call(name, input)).catch((cause) => {
      // The model gets only the message, with no sign that it is an error.
      throw new Error(`${name} failed: ${cause}`, { cause });
    });
    return last && data === last[0] ? last[1] : data;
  };
  const entries = Object.entries(tools).map(([name, tool]) => [
    name,
    tool.execute ? { ...tool, execute: guarded(name) } : tool,
  ]);
  return Object.fromEntries(entries);
}
// usage
// import * as defences from "./defences.js";
//
// if start_up_retry
// const tools = await defences.retried(() => client.tools());
// end
// // Call `defended` once for each task. Allow enough steps for the model to report a failure.
// unless fresh_session
// await generateText({ model, prompt, tools: defences.defended(tools), stopWhen: stepCountIs(10) });
// end
// if fresh_session
// const connect = () => createMCPClient(config);
// await generateText({ model, prompt, tools: defences.defended(tools, connect), stopWhen: stepCountIs(10) });
// end
// if start_up_retry
// // Around all of it, catch defences.ToolsUnavailable, and give its message to the user.
// end
