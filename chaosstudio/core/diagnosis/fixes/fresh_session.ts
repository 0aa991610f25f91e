type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withFreshSession(connect: () => Promise<any>): Call {
  return async (tool, args) => {
    const client = await connect();
    try {
      return await client.callTool({ name: tool, arguments: args });
    } finally {
      await client.close();
    }
  };
}
