type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withIdempotencyKey(call: Call, write: string, keyName: string): Call {
  const keys = new Map<string, string>();
  return (tool, args) => {
    if (tool !== write) return call(tool, args);
    // The same write has the same key, even if the task starts over.
    const same = JSON.stringify({ ...args, [keyName]: undefined });
    if (!keys.has(same)) keys.set(same, crypto.randomUUID());
    return call(tool, { ...args, [keyName]: keys.get(same) });
  };
}
