type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withHonestReporting(task: (call: Call) => Promise<string>) {
  return async (call: Call) => {
    let failure = "";
    const watched: Call = async (tool, args) => {
      if (failure) throw new Error(failure); // Nothing may be built on a step that failed.
      return call(tool, args).catch((error) => {
        failure = `${tool} failed: ${error.message}`;
        throw error;
      });
    };
    const answer = await task(watched).catch((error) => {
      if (!failure) throw error;
    });
    return failure
      ? { answer: `I could not finish. ${failure}`, outcome: "failed" }
      : { answer, outcome: "success" };
  };
}
