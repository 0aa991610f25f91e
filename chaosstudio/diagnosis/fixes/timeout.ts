type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withTimeout(call: Call, seconds: number): Call {
  return (tool, args) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`${tool} timed out`)), seconds * 1000);
      call(tool, args).then(resolve, reject).finally(() => clearTimeout(timer));
    });
}
