type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withBoundedRetry(call: Call, attempts: number, firstWaitS: number, only?: string[]): Call {
  const givenUp = new Map<string, [number, unknown]>();
  return async (tool, args) => {
    // List only reads, and writes that are guarded.
    if (only && !only.includes(tool)) return call(tool, args);
    // A model that asks again at once must not multiply the attempts.
    const same = JSON.stringify([tool, args]);
    const [at, last] = givenUp.get(same) ?? [0];
    if (Date.now() < at + 30_000) throw last;
    for (let attempt = 0; attempt < attempts - 1; attempt++) {
      try {
        return await call(tool, args);
      } catch (error: any) {
        const waitS = firstWaitS * 2 ** Math.min(attempt, 2) * (1 + Math.random() / 2);
        await new Promise((go) => setTimeout(go, Math.max(waitS, error.retryAfterS ?? 0) * 1000));
      }
    }
    return call(tool, args).catch((error) => {
      givenUp.set(same, [Date.now(), error]);
      throw error;
    });
  };
}
