type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withTruncationCheck(call: Call): Call {
  return async (tool, args) => {
    const data = await call(tool, args);
    if (typeof data === "string" && /\[[^\]]*truncated[^\]]*\]\s*$/i.test(data.slice(-300))) {
      throw new Error(`${tool} gave only part of its output. Ask for less at a time.`);
    }
    return data;
  };
}
