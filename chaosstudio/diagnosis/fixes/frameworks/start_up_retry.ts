export class ToolsUnavailable extends Error {}

export async function retried<T>(start: () => Promise<T>): Promise<T> {
  let cause: unknown;
  for (const waitS of [0, 0.3, 0.6, 1.2]) {
    await new Promise((go) => setTimeout(go, waitS * 1000));
    try {
      return await start();
    } catch (error) {
      cause = error;
    }
  }
  throw new ToolsUnavailable("I could not do the task, because my tools failed to start.", { cause });
}
