type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withResultCheck(call: Call): Call {
  return async (tool, args) => {
    const data = await call(tool, args);
    if (data?.success === false || data?.ok === false || data?.error) {
      throw new Error(`${tool} failed: ${data.error}`);
    }
    return data;
  };
}
