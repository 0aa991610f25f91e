type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function dataIn(result: any): unknown {
  const text = (result.content ?? []).map((part: any) => part.text ?? "").join("");
  if (result.isError) throw new Error(text);
  let data = result.structuredContent ?? text;
  // A server's wrapper for a list or a text.
  if (result.structuredContent && Object.keys(data).join() === "result") data = data.result;
  try {
    return typeof data === "string" ? JSON.parse(data) : data;
  } catch {
    return data;
  }
}

/** Leads each call through the defences, and gives the text for the model: data, or a failure. */
// unless fresh_session
export function defended(client: any): Call {
  const call = defend(async (name, args) => dataIn(await client.callTool({ name, arguments: args })));
// end
// if fresh_session
export function defended(client: any, newTransport: () => any): Call {
  let isBroken = false;
  let opening: Promise<void> | undefined;
  const call = defend(async (name, args) => {
    if (isBroken) opening = client.close().then(() => client.connect(newTransport()));
    isBroken = false;
    const sent = Promise.resolve(opening).then(() => client.callTool({ name, arguments: args }));
    sent.catch(() => (isBroken = true));
    return dataIn(await sent);
  });
// end
  return (name, args) =>
    call(name, args).then(
      (data) => (typeof data === "string" ? data : JSON.stringify(data)),
      (error) => `${name} failed: ${String(error).slice(0, 300)}`,
    );
}
// usage
// import * as defences from "./defences.js";
//
// if start_up_retry
// const { tools } = await defences.retried(() => client.listTools());
// end
// // Once for each task. Use it in place of `client.callTool`.
// unless fresh_session
// const call = defences.defended(client);
// end
// if fresh_session
// const call = defences.defended(client, newTransport); // A function that makes a transport.
// end
// if start_up_retry
// // Around all of it, catch defences.ToolsUnavailable, and give its message to the user.
// end
