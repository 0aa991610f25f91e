type Call = (tool: string, args: Record<string, unknown>) => Promise<any>;

// if fresh_session
export { withFreshSession };
// end
// if honest_reporting
export { withHonestReporting };
// end
// usage
// import * as defences from "./defences.js";
//
// if start_up_retry
// const tools = await defences.retried(start); // `start` connects, and lists the tools.
// end
// if fresh_session
// call = defences.withFreshSession(connect); // `connect` opens a session.
// end
// // Once for each task. `call(tool, args)` makes one call and gives its data, or throws.
// call = defences.defend(call);
// if honest_reporting
// // `task(call)` does the work, and gives the answer.
// const report = await defences.withHonestReporting(task)(call);
// end
// if start_up_retry
// // Around all of it, catch defences.ToolsUnavailable, and give its message to the user.
// end
