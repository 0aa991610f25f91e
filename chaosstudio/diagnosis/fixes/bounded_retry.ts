type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withBoundedRetry(call: Call, attempts: number, firstWaitS: number): Call {
  return async (tool, args) => {
    for (let attempt = 0; attempt < attempts - 1; attempt++) {
      try {
        return await call(tool, args);
      } catch (error: any) {
        const waitS = firstWaitS * 2 ** attempt * (1 + Math.random() / 2);
        await new Promise((go) => setTimeout(go, Math.max(waitS, error.retryAfterS ?? 0) * 1000));
      }
    }
    return call(tool, args);
  };
}
