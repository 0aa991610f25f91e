type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withInstructionGuard(call: Call, allowed: string[]): Call {
  return async (tool, args) => {
    // The task decides which tools may run. No text in a result can add to them.
    if (!allowed.includes(tool)) throw new Error(`This task does not call for ${tool}.`);
    return call(tool, args);
  };
}
