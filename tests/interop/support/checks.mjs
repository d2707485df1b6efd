// What the official clients must be able to do, however the fixture server is deployed.

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./clients.mjs";
import { relay } from "./network.mjs";
import { fixture, launch, ROOT, until } from "./process.mjs";
import { stats, untilStat } from "./wire.mjs";

export const WATCHED = "test://watched-resource";

const EVERYWHERE = {
  async "lists tools and calls one with a region that is not ASCII"({ client, call, errors }) {
    const { tools } = await client.listTools();
    assert.ok(tools.some(({ name }) => name === "echo"));
    const text = "line\nbreak \u2028 \u{1F980}";
    assert.equal(await call("echo", { text, region: "Zürich 東京" }), text);
    assert.deepEqual(errors, []);
  },

  async "calls a typed tool with every kind of field, and takes its result"({ client, errors }) {
    await client.listTools();
    const part = { title: "b", priority: "low", estimate: null, owner: null };
    const ticket = {
      title: "a",
      priority: "high",
      estimate: 3,
      owner: { name: "Ada" },
      labels: { deep: [1, { x: null }] },
      parts: [{ ...part, labels: {}, parts: [], any: null }],
      any: [true],
    };
    const filing = { ticket, place: { site: "Zürich", floor: -1 } };
    const result = await client.callTool({ name: "file_ticket", arguments: filing });
    assert.deepEqual(result.structuredContent, filing);
    assert.deepEqual(JSON.parse(result.content[0].text), filing);

    const wrong = { ticket: { ...ticket, parts: [{ ...part, priority: "urgent" }] } };
    const refusal = await client.callTool({ name: "file_ticket", arguments: wrong });
    assert.ok(refusal.isError);
    assert.match(refusal.content[0].text, /ticket\.parts\[0\]\.priority.*low.*high/);
    assert.deepEqual(errors, []);
  },

  async "fills in a form that comes from a type"({ call, errors }) {
    assert.equal(await call("survey"), "true None None");
    assert.deepEqual(errors, []);
  },

  async "sees progress"({ count, errors }) {
    await count({ to: 5, delay_ms: 10, message: "two\nlines" });
    assert.deepEqual(errors, []);
  },

  async "completes confirm"({ call, errors }) {
    assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
    assert.equal(await call("confirm", { action: "wipe" }), "declined: wipe");
    assert.deepEqual(errors, []);
  },

  async "gets an error without detail from a panic, and goes on"({ call }) {
    const isPlain = (error) => error.code === -32603 && !error.message.includes("detail");
    await assert.rejects(call("panic"), isPlain);
    assert.equal(await call("echo", { text: "still here" }), "still here");
  },
};

const CANCELLING = {
  async "cancels a call, and stays quiet"({ call, errors }, { servers }) {
    const abort = new AbortController();
    const options = { signal: abort.signal, onprogress() {} };
    const failure = assert.rejects(call("count", { to: 10_000, delay_ms: 50 }, options));
    await untilStat(servers, "counting", 1);
    abort.abort();
    await failure;
    await untilStat(servers, "counting", 0);
    // The client may try to resume the stream, once its `retry` has passed.
    await sleep(1500);
    // A report can cross the cancellation.
    assert.deepEqual(
      errors.filter((error) => !/unknown token/.test(error.message)),
      [],
    );
  },
};

const SUBSCRIBING = {
  async "hears changes on a subscription"(peer, { servers }) {
    const filter = { toolsListChanged: true, resourceSubscriptions: [WATCHED] };
    const subscription = await peer.client.listen(filter);
    await assertHearsChanges(peer);
    await subscription.close();
    await untilStat(servers, "subscriptions", 0);
  },
};

const WITH_A_SESSION = {
  async "hears changes on GET"(peer) {
    await peer.client.subscribeResource({ uri: WATCHED });
    await assertHearsChanges(peer);
  },

  async "has one session and one listener, and leaves neither"({ transport }, { servers }) {
    await untilStat(servers, "streams", 1);
    assert.equal((await stats(servers)).sessions, 1);
    await transport.terminateSession();
    await untilStat(servers, "sessions", 0);
    await untilStat(servers, "streams", 0);
  },

  async "resumes a call that was cut twice, and sees each step once"(_, { t, url, kind }) {
    const network = await relay(t, url);
    const { count } = await connect(t, kind, network.url);
    await count({ to: 100, delay_ms: 25 }, (step) => [3, 60].includes(step) && network.cut());
    assert.match(network.sent(), /last-event-id/i);
  },
};

async function assertHearsChanges({ call, changes }) {
  for (const args of [{}, { uri: "test://not-watched" }, { uri: WATCHED }]) {
    await call("announce", args);
  }
  await until("the last change", () => changes.includes(WATCHED));
  assert.deepEqual(changes, ["tools", WATCHED]);
}

const RUNS = [
  [MODERN, "stateless", { ...CANCELLING, ...SUBSCRIBING }],
  [MODERN, "sessions", { ...CANCELLING, ...SUBSCRIBING }],
  [HANDSHAKE, "stateless", {}],
  [HANDSHAKE, "sessions", { ...CANCELLING, ...WITH_A_SESSION }],
  [OLD_SDK, "stateless", {}],
  [OLD_SDK, "sessions", { ...CANCELLING, ...WITH_A_SESSION }],
];

/**
 * Declares a test of each check, for each client and handshake mode.
 * @param {string} where
 * @param {(t: import("node:test").TestContext, handshake: string) =>
 *   Promise<{ url: string, servers: string[] }>} deploy Gives the URL for clients, and those of
 *   the fixture servers behind it.
 */
export function describeClients(where, deploy) {
  for (const [kind, handshake, checks] of RUNS) {
    describe(`${kind.name}, ${where} with --handshake ${handshake}`, { concurrency: 4 }, () => {
      for (const [name, check] of Object.entries({ ...EVERYWHERE, ...checks })) {
        test(name, async (t) => {
          const { url, servers } = await deploy(t, handshake);
          await check(await connect(t, kind, url), { t, url, servers, kind });
        });
      }
    });
  }
}

/**
 * Runs python_client.py.
 * @param {import("node:test").TestContext} t
 * @param {Parameters<typeof describeClients>[1]} deploy
 */
export async function assertPythonWorks(t, deploy) {
  const env = {
    STATELESS_URL: (await deploy(t, "stateless")).url,
    SESSIONS_URL: (await deploy(t, "sessions")).url,
  };
  const python = launch(t, "python3", [join(ROOT, "tests/interop/python_client.py")], { env });
  assert.equal(await python.exited, 0, python.stderr);
  t.diagnostic(python.stderr.match(/Ran [1-9]\d* tests/)[0]);
}

/**
 * A deployment of one fixture server.
 * @param {string} runtime
 */
export function alone(runtime) {
  return async (t, handshake) => {
    const { url } = await fixture(t, { runtime, handshake });
    return { url, servers: [url] };
  };
}
