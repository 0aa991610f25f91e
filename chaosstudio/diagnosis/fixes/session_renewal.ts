type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withSessionRenewal(call: Call, reconnect: () => Promise<void>): Call {
  return async (tool, args) => {
    try {
      return await call(tool, args);
    } catch (error: any) {
      const said = `${error.status ?? error.code} ${error}`;
      if (!/\b404\b|session (not found|terminated|expired)/i.test(said)) throw error;
    }
    // A call in an unknown session did not run, so even a write can be sent again.
    await reconnect();
    return call(tool, args);
  };
}
