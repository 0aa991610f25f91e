type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withFreshSession(connect: () => Promise<any>): Call {
  return async (tool, args) => {
    const client = await connect();
    try {
      const result = await client.callTool({ name: tool, arguments: args });
      if (result.isError) throw new Error(JSON.stringify(result.content));
      return result;
    } finally {
      await client.close();
    }
  };
}
