type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withCircuitBreaker(call: Call, mostFailures: number, restS = 30): Call {
  const troubled = new Map<string, [number, number]>();
  return async (tool, args) => {
    const [failures, lastAt] = troubled.get(tool) ?? [0, 0];
    if (failures >= mostFailures && Date.now() < lastAt + restS * 1000) {
      throw new Error(`${tool} is down`);
    }
    try {
      const data = await call(tool, args);
      troubled.delete(tool);
      return data;
    } catch (error) {
      troubled.set(tool, [failures + 1, Date.now()]);
      throw error;
    }
  };
}
