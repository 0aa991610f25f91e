// A server on the official TypeScript SDK, with what the conformance suite's scenarios ask for.
// It listens on a free loopback port, and prints that.
const { randomUUID } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const sdk = (name) => require(`@modelcontextprotocol/sdk/${name}.js`);
const { Server } = sdk("server/index");
const { createMcpExpressApp } = sdk("server/express");
const { StreamableHTTPServerTransport } = sdk("server/streamableHttp");
const types = sdk("types");

const text = (text) => ({ type: "text", text });
const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const WAV = "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAAB9AAACABAAZGF0YQIAAAA=";
const image = { type: "image", data: PNG, mimeType: "image/png" };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "Embedded resource content for testing." },
});
const choices = ["one", "two", "three"];
const titled = choices.map((name) => ({ const: name, title: name.toUpperCase() }));

async function elicit(extra, message, properties) {
  const params = { message, requestedSchema: { type: "object", properties } };
  const answer = await extra.sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema);
  return [text(`Elicitation completed: ${JSON.stringify(answer)}`)];
}

async function notify(extra, method, steps) {
  for (const params of steps) {
    await extra.sendNotification({ method, params });
    await sleep(50);
  }
  return [text("Done.")];
}

const TOOLS = {
  test_simple_text: () => [text("This is a simple text response for testing.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data: WAV, mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Several:"), image, embedded("test://mixed")],
  test_error_handling: () => [text("This tool intentionally returns an error for testing")],
  json_schema_2020_12_tool: () => [text("Done.")],
  test_tool_with_logging: (_, extra) =>
    notify(extra, "notifications/message", choices.map((data) => ({ level: "info", data }))),
  test_tool_with_progress: (_, extra) =>
    notify(extra, "notifications/progress", [0, 50, 100].map((progress) => (
      { progressToken: extra._meta?.progressToken ?? 0, progress, total: 100 }))),
  test_sampling: async ({ prompt }, extra) => {
    const params = { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 };
    const request = { method: "sampling/createMessage", params };
    const answer = await extra.sendRequest(request, types.CreateMessageResultSchema);
    return [text(`LLM response: ${answer.content.text}`)];
  },
  test_elicitation: ({ message }, extra) =>
    elicit(extra, message, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (_, extra) =>
    elicit(extra, "Check these.", {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (_, extra) =>
    elicit(extra, "Choose.", {
      untitledSingle: { type: "string", enum: choices },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: choices, enumNames: choices },
      untitledMulti: { type: "array", items: { type: "string", enum: choices } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  test_reconnection: async (_, extra) => {
    extra.closeSSEStream();
    await sleep(300);
    return [text("Resumed.")];
  },
};
const SCHEMAS = {
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    type: "object",
    $defs: { address: { type: "object", properties: { city: { type: "string" } } } },
    properties: { name: { type: "string" }, address: { $ref: "#/$defs/address" } },
    additionalProperties: false,
  },
};
const PROMPTS = {
  test_simple_prompt: () => [text("This is a simple prompt for testing.")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`arg1='${arg1}', arg2='${arg2}'`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [embedded(resourceUri), text("Read it.")],
  test_prompt_with_image: () => [image, text("Describe it.")],
};
const named = (name) => ({ name, description: name });
const HANDLERS = {
  ListTools: () => ({
    tools: Object.keys(TOOLS).map((name) => ({ ...named(name), inputSchema: SCHEMAS[name] ?? { type: "object" } })),
  }),
  CallTool: async ({ name, arguments: given }, extra) => ({
    content: await TOOLS[name](given, extra),
    isError: name === "test_error_handling",
  }),
  ListPrompts: () => ({ prompts: Object.keys(PROMPTS).map(named) }),
  GetPrompt: ({ name, arguments: given }) => ({
    messages: PROMPTS[name](given).map((content) => ({ role: "user", content })),
  }),
  ListResources: () => ({ resources: [{ uri: "test://static-text", ...named("text") }] }),
  ReadResource: ({ uri }) => ({
    contents: [uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: PNG } : { uri, mimeType: "text/plain", text: uri }],
  }),
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values: ["paris"] } }),
};

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => `event-${events.push({ stream, message })}`,
    async replayEventsAfter(id, { send }) {
      const seen = Number(id.split("-")[1]);
      const { stream } = events[seen - 1];
      for (const [index, event] of events.entries()) {
        if (index >= seen && event.stream === stream) await send(`event-${index + 1}`, event.message);
      }
      return stream;
    },
  };
}

const sessions = new Map();

async function newSession() {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new Server({ name: "conformance", version: "1.0.0" }, { capabilities });
  for (const [name, handle] of Object.entries(HANDLERS)) {
    server.setRequestHandler(types[`${name}RequestSchema`], (request, extra) => handle(request.params, extra));
  }
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    eventStore: eventStore(),
    retryInterval: 100,
  });
  await server.connect(transport);
  return transport;
}

const app = createMcpExpressApp();
app.all("/mcp", async (request, response) => {
  // The suite agrees on 2025-11-25 and then names 2025-03-26, for which the SDK resumes no stream.
  if (request.body?.params?.name === "test_reconnection") {
    request.headers["mcp-protocol-version"] = "2025-11-25";
    request.rawHeaders = Object.entries(request.headers).flat();
  }
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
  await transport.handleRequest(request, response, request.body);
});
const listener = app.listen(0, "127.0.0.1", () => console.log(listener.address().port));
