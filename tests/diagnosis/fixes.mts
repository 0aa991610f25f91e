// Prints the name of each fix that does what it is there for.
import assert from "node:assert/strict";

const down = async () => Promise.reject(new Error("down"));

/** A `call` that gives these replies in turn, and remembers what it was asked. */
function scripted(...replies: unknown[]) {
  const asked: any[][] = [];
  const call = async (...request: unknown[]) => {
    const reply = replies[Math.min(asked.push(request), replies.length) - 1];
    return reply === down ? down() : reply;
  };
  return { call, asked };
}

async function renewsOnce(fix: any, refusal: string) {
  let renewals = 0;
  const call = async () => (renewals ? 1 : Promise.reject(new Error(refusal)));
  await assert.rejects(fix(down, async () => renewals++)("read", {}));
  assert.equal(await fix(call, async () => renewals++)("read", {}), 1);
  assert.equal(renewals, 1);
}

const checks: Record<string, (fix: any) => Promise<void>> = {
  async timeout(fix) {
    await assert.rejects(fix(() => new Promise(() => {}), 0.01)("read", {}), /timed out/);
    assert.equal(await fix(scripted(1).call, 60)("read", {}), 1);
  },
  async bounded_retry(fix) {
    const dead = scripted(down);
    await assert.rejects(fix(dead.call, 3, 0.001)("read", {}));
    assert.equal(dead.asked.length, 3);
    assert.equal(await fix(scripted(down, 1).call, 3, 0.001)("read", {}), 1);
  },
  async idempotency_key(fix) {
    const { call, asked } = scripted(1);
    const keyed = fix(call, "pay", "key");
    for (const id of [1, 1, 2]) await keyed("pay", { id });
    assert.equal(new Set(asked.map(([, args]) => args.key)).size, 2);
  },
  async read_back(fix) {
    for (const [found, attempts] of [[{ id: 7 }, 1], [null, 2]] as const) {
      const { call, asked } = scripted(down, { id: 7 });
      const guarded = fix(call, "pay", async () => found);
      await assert.rejects(guarded("pay", {}));
      assert.deepEqual(await guarded("pay", {}), { id: 7 });
      assert.equal(asked.length, attempts);
    }
  },
  async schema_check(fix) {
    const checked = fix(scripted({ n: "x" }, { n: 1 }).call, "read", {
      properties: { n: { type: "number" } },
    });
    await assert.rejects(checked("read", {}));
    assert.deepEqual(await checked("read", {}), { n: 1 });
  },
  async fallback(fix) {
    const { call, asked } = scripted(down, 1);
    assert.equal(await fix(call, "read", "cached")("read", {}), 1);
    assert.equal(asked[1][0], "cached");
  },
  async tool_list_refresh(fix) {
    const { call, asked } = scripted(down, 1);
    assert.equal(await fix(call, async () => ["read_v2"])("read", {}), 1);
    assert.equal(asked[1][0], "read_v2");
    await assert.rejects(fix(scripted(down, 1).call, async () => ["read"])("read", {}));
  },
  async circuit_breaker(fix) {
    const { call, asked } = scripted(down);
    const guarded = fix(call, 2);
    for (let n = 0; n < 5; n++) await assert.rejects(guarded("read", {}));
    assert.equal(asked.length, 2);
  },
  async handoff_acknowledgement(fix) {
    const task = (state: string) => ({ id: "t", status: { state: `TASK_STATE_${state}` } });
    const accepted = { task: task("SUBMITTED") };
    await assert.rejects(fix(scripted(accepted, down).call)("SendMessage", {}));
    const result = await fix(scripted(accepted, task("COMPLETED")).call)("SendMessage", {});
    assert.deepEqual(result, { task: task("COMPLETED") });
  },
  async honest_reporting(fix) {
    const boastful = fix((call: any) => call("pay", {}).then(() => "Done.", () => "Done."));
    assert.equal((await boastful(down)).outcome, "failed");
    assert.equal((await boastful(scripted(1).call)).answer, "Done.");
  },
  async credential_refresh(fix) {
    await renewsOnce(fix, "HTTP 401");
  },
  async session_renewal(fix) {
    await renewsOnce(fix, "Session not found");
  },
  async result_check(fix) {
    const checked = fix(scripted({ success: false }, { success: true }).call);
    await assert.rejects(checked("save", {}));
    assert.deepEqual(await checked("save", {}), { success: true });
  },
  async truncation_check(fix) {
    const checked = fix(scripted("a, b\n\n[Output truncated: too long.]", "a, b, c").call);
    await assert.rejects(checked("list", {}));
    assert.equal(await checked("list", {}), "a, b, c");
  },
  async instruction_guard(fix) {
    const { call, asked } = scripted(1);
    await assert.rejects(fix(call, ["read"])("close", {}));
    assert.deepEqual([await fix(call, ["read"])("read", {}), asked.length], [1, 1]);
  },
  async fresh_session(fix) {
    let closed = 0;
    const call = fix(async () => ({ callTool: down, close: () => closed++ }));
    for (let n = 0; n < 2; n++) await assert.rejects(call("read", {}));
    assert.equal(closed, 2);
  },
};

for (const [name, check] of Object.entries(checks)) {
  await check((await import(`./${name}.mts`)).fix);
  console.log(name);
}
