// The official client's tasks, through nginx and three replicas.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { connect, MODERN } from "./support/clients.mjs";
import { joined } from "./support/cluster.mjs";
import { until } from "./support/process.mjs";
import { stats, untilStat } from "./support/wire.mjs";

/** Starts a task, and finds the replica that runs it. */
async function started(t, name, args) {
  const cluster = await joined(t, "stateless");
  await untilStat(cluster.servers, "peers", 6);
  const tasks = new TasksClientExtension();
  const options = { ...MODERN.options, extensions: [tasks] };
  await connect(t, { ...MODERN, options }, cluster.url);
  const { task } = await tasks.callTool({ name, arguments: args });
  const counts = await Promise.all(cluster.servers.map(async (url) => (await stats(url)).tasks));
  assert.deepEqual(counts.toSorted(), [0, 0, 1]);
  return { ...cluster, tasks, id: task.taskId, holder: counts.indexOf(1) };
}

for (const [which, offset] of [
  ["its own", 0],
  ["another", 1],
]) {
  test(`a task completes while ${which} replica is restarted`, async (t) => {
    const { replicas, tasks, id, holder } = await started(t, "slow_compute", { seconds: 4 });
    const replica = replicas[(holder + offset) % 3];
    const restarted = replica.stop().then(replica.restart);
    const { result } = await tasks.waitFor(id);
    assert.equal(result.content[0].text, "computed for 4 s");

    await restarted;
    for (const _ of replicas) assert.equal((await tasks.get(id)).status, "completed");
  });
}

test("a task's question is answered at any replica", async (t) => {
  const { tasks, id } = await started(t, "confirm_delete", {});
  const yes = { action: "accept", content: { confirm: true } };
  const onUpdate = async ({ inputRequests = {} }) => {
    for (const key of Object.keys(inputRequests)) await tasks.update(id, { [key]: yes });
  };
  assert.equal((await tasks.waitFor(id, { onUpdate })).result.content[0].text, "deleted");
});

test("the task of a replica that is killed fails, and its record expires", async (t) => {
  const { replicas, store, tasks, id, holder } = await started(t, "slow_compute", { seconds: 600 });
  await replicas[holder].stop("SIGKILL");
  const killed = Date.now();
  await until("the task to fail", async () => (await tasks.get(id)).status === "failed");
  t.diagnostic(`failed after ${Date.now() - killed} ms`);

  const seconds = Number(await store.run("TTL", `mcp-sansio:task:${id}`));
  assert.ok(seconds > 3500 && seconds <= 3600, `${seconds}`);
});
