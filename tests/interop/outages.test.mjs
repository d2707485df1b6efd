// Replicas restart and crash, and Valkey goes away.

import assert from "node:assert/strict";
import { test } from "node:test";
import { WATCHED } from "./support/checks.mjs";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./support/clients.mjs";
import { joined, openSession } from "./support/cluster.mjs";
import { load, plainClients } from "./support/load.mjs";
import { until } from "./support/process.mjs";
import { handshakeRequest, messagesIn, stats, toolCall, untilStat } from "./support/wire.mjs";

const ping = (url, session) => fetch(url, handshakeRequest("ping", {}, session));

/** Announces through `url` until each of `peers` has heard, since a listener may be reopening. */
async function assertAllHear(url, peers, uri) {
  await until("each listener to hear", async () => {
    await fetch(url, toolCall("announce", { uri }));
    return peers.every(({ changes }) => changes.includes(uri));
  });
}

for (const handshake of ["sessions", "stateless"]) {
  test(`a rolling restart under load fails no call with --handshake ${handshake}`, async (t) => {
    const { url, replicas } = await joined(t, handshake);
    const peers = [];
    for (const kind of [HANDSHAKE, OLD_SDK, HANDSHAKE, OLD_SDK, HANDSHAKE, MODERN]) {
      peers.push(await connect(t, kind, url));
    }
    const official = peers.map(({ call, count }) => async () => {
      await count({ to: 4, delay_ms: 40 });
      assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
      return call("echo", { text: "done" });
    });
    const loads = [load(t, official), load(t, plainClients(url, 6))];
    async function moreCalls() {
      const goals = loads.map(({ outcomes }) => outcomes.done + 20);
      const hasFailed = ({ outcomes }) => Object.keys(outcomes).length > 1;
      await until("more calls", () =>
        loads.every((it, i) => it.outcomes.done > goals[i] || hasFailed(it)),
      );
    }

    for (const replica of [...replicas]) {
      await moreCalls();
      assert.equal(await replica.stop(), 0);
      await replica.restart();
    }
    await moreCalls();

    for (const { stop } of loads) {
      const { done, ...failures } = await stop();
      t.diagnostic(`${done} rounds were answered`);
      assert.deepEqual(failures, {});
    }
  });
}

test("a listener that a replica relays does not hold up its shutdown", async (t) => {
  const { servers, replicas } = await joined(t, "sessions");
  const headers = { Accept: "text/event-stream", ...(await openSession(servers[0])) };
  const listener = await fetch(servers[1], { headers });

  replicas[1].stop();

  // Our patience is shorter than the time that running calls get.
  await until("the process to end", () => !replicas[1].isAlive());
  assert.deepEqual([listener.status, messagesIn(await listener.text())], [200, []]);
});

test("idle sessions keep their subscriptions through a rolling restart", async (t) => {
  const { url, replicas } = await joined(t, "sessions");
  const peers = [await connect(t, HANDSHAKE, url), await connect(t, OLD_SDK, url)];
  for (const { client } of peers) await client.subscribeResource({ uri: WATCHED });

  for (const replica of [...replicas]) {
    assert.equal(await replica.stop(), 0);
    await replica.restart();
  }

  for (const { changes } of peers) changes.length = 0;
  await assertAllHear(url, peers, WATCHED);
});

test("a session outlives kill -9 of its holder, and its lost calls are reported", async (t) => {
  const { url, servers, replicas } = await joined(t, "sessions");
  const session = await openSession(servers[0]);
  const params = {
    name: "count",
    arguments: { to: 10_000, delay_ms: 50 },
    _meta: { progressToken: 1 },
  };
  const count = handshakeRequest("tools/call", params, session);
  const [direct, relayed] = [await fetch(servers[0], count), await fetch(servers[1], count)];
  const { value: start } = await direct.body
    .pipeThrough(new TextDecoderStream())
    .getReader()
    .read();
  await untilStat(servers[0], "counting", 2);

  await replicas[0].stop("SIGKILL");

  // A request that waits longer than the 5 s allowed gets 503.
  const killedAt = performance.now();
  const statuses = await Promise.all(servers.map(async () => (await ping(url, session)).status));
  t.diagnostic(`the takeover took ${Math.round(performance.now() - killedAt)} ms`);
  assert.deepEqual(statuses, [200, 200, 200]);
  assert.equal(messagesIn(await relayed.text()).at(-1).error.code, -32603);

  const lastEvent = start.match(/^id: (.+)$/m)[1];
  const headers = { ...count.headers, "Last-Event-ID": lastEvent };
  const resumed = await fetch(url, { headers });
  assert.equal(resumed.status, 400);
  assert.match((await resumed.json()).error.message, /lost/);
});

test("official clients go on after kill -9 of a replica", async (t) => {
  const { url, servers, replicas } = await joined(t, "sessions");
  const peers = [];
  for (const kind of [HANDSHAKE, OLD_SDK, HANDSHAKE, OLD_SDK]) {
    peers.push(await connect(t, kind, url));
    await peers.at(-1).client.subscribeResource({ uri: WATCHED });
  }
  const held = await Promise.all(servers.map(async (server) => (await stats(server)).sessions));

  await replicas[held.indexOf(Math.max(...held))].stop("SIGKILL");

  for (const { call, changes } of peers) {
    assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
    changes.length = 0;
  }
  await assertAllHear(url, peers, WATCHED);
});

test("Valkey stops, and starts again empty", async (t) => {
  const { url, servers, store } = await joined(t, "sessions");
  const [holder, other] = servers;
  const session = await openSession(holder);
  const [modern, listener] = [await connect(t, MODERN, url), await connect(t, MODERN, other)];
  await listener.client.listen({ toolsListChanged: true, resourceSubscriptions: [WATCHED] });
  const stateless = load(t, plainClients(url, 3).slice(1));

  await store.stop();

  await t.test("stateless calls and a replica's own sessions go on", async () => {
    assert.equal(await modern.call("confirm", { action: "deploy" }), "confirmed: deploy");
    assert.equal((await ping(holder, session)).status, 200);
  });

  await t.test("another replica answers 503 with the reason", async () => {
    const response = await ping(other, session);
    assert.equal(response.status, 503);
    t.diagnostic((await response.json()).error.message);
  });

  await fetch(holder, toolCall("announce"));
  await store.start();

  await t.test("the session works everywhere again, and is never unknown", async () => {
    await until("the replicas to join", async () => {
      const { status } = await ping(other, session);
      assert.ok(status === 200 || status === 503, `${status}`);
      return status === 200;
    });
  });

  await t.test("a listener is told that it may have missed something, and hears on", async () => {
    await until("both", () => ["tools", WATCHED].every((it) => listener.changes.includes(it)));
    listener.changes.length = 0;
    await assertAllHear(holder, [listener], WATCHED);
  });

  assert.deepEqual(Object.keys(await stateless.stop()), ["done"]);
});
