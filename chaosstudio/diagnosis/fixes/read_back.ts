type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;
type Find = (args: Record<string, unknown>) => Promise<any>;

function withReadBack(call: Call, write: string, findEffect: Find): Call {
  const sent = new Set<string>();
  return async (tool, args) => {
    if (tool !== write) return call(tool, args);
    const same = JSON.stringify(args);
    // An earlier attempt may have run, even if it was answered with an error.
    const result = sent.has(same) && (await findEffect(args));
    sent.add(same);
    return result || call(tool, args);
  };
}
