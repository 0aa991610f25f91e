type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

function withHandoffAcknowledgement(call: Call, deadlineS = 60): Call {
  return async (method, params) => {
    const result = await call(method, params);
    if (method !== "SendMessage" || !result.task) return result;
    const deadline = Date.now() + deadlineS * 1000;
    let { task } = result;
    while (/SUBMITTED|WORKING/.test(task.status.state) && Date.now() < deadline) {
      await new Promise((go) => setTimeout(go, 200));
      task = await call("GetTask", { id: task.id }); // Throws if the peer lost it.
    }
    if (task.status.state !== "TASK_STATE_COMPLETED") {
      throw new Error(`The peer's task is ${task.status.state}`);
    }
    return { task };
  };
}
