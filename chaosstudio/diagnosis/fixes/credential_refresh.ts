type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withCredentialRefresh(call: Call, refresh: () => Promise<void>): Call {
  return async (tool, args) => {
    try {
      return await call(tool, args);
    } catch (error: any) {
      if (!`${error.status ?? error.code} ${error}`.includes("401")) throw error;
    }
    // A call that got a 401 did not run, so even a write can be sent again.
    await refresh();
    return call(tool, args);
  };
}
