type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withFallback(call: Call, primary: string, standIn: string): Call {
  return (tool, args) =>
    tool === primary ? call(tool, args).catch(() => call(standIn, args)) : call(tool, args);
}
