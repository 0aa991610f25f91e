type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withToolListRefresh(call: Call, listTools: () => Promise<string[]>): Call {
  const names = new Map<string, string>();
  return async (tool, args) => {
    try {
      return await call(names.get(tool) ?? tool, args);
    } catch (error) {
      const listed = await listTools();
      // Only a name that is gone shows that the call did not run.
      const successors = listed.filter((name) => name.startsWith(tool));
      if (listed.includes(names.get(tool) ?? tool) || successors.length !== 1) throw error;
      names.set(tool, successors[0]);
      return call(successors[0], args);
    }
  };
}
