// Three replicas behind round-robin nginx look like one server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertPythonWorks, describeClients, WATCHED } from "./support/checks.mjs";
import { connect, HANDSHAKE, MODERN } from "./support/clients.mjs";
import { cluster, joined, openSession, PASSWORD, valkey } from "./support/cluster.mjs";
import { certificate } from "./support/network.mjs";
import { fixture, until } from "./support/process.mjs";
import { assertConforms, NEED_A_SESSION } from "./support/suite.mjs";
import { handshakeRequest, initialize, stats, toolCall } from "./support/wire.mjs";

test("the proxy takes each request to the next replica", async (t) => {
  const { url } = await cluster(t, {});
  const processes = [(await stats(url)).pid, (await stats(url)).pid, (await stats(url)).pid];
  assert.equal(new Set(processes).size, 3);
});

test("a shared key is enough for a modern client to complete confirm", async (t) => {
  const { call } = await connect(t, MODERN, (await cluster(t, {})).url);
  assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
});

for (const [revision, handshake, except] of [
  ["2026-07-28", "sessions"],
  ["2025-11-25", "sessions"],
  ["2025-11-25", "stateless", NEED_A_SESSION],
]) {
  test(`replicas conform to ${revision} with --handshake ${handshake}`, async (t) => {
    await assertConforms(t, (await joined(t, handshake)).url, revision, except);
  });
}

describeClients("on replicas", joined);

test("mcp 2.4 works in each era and handshake mode on replicas", (t) =>
  assertPythonWorks(t, joined));

test("a change from any replica reaches each listener on every replica once", async (t) => {
  const { servers } = await joined(t, "sessions");
  const uris = [...servers.keys()].map((index) => `${WATCHED}/${index}`);
  const listeners = [];
  for (const url of servers) {
    const [modern, old] = [await connect(t, MODERN, url), await connect(t, HANDSHAKE, url)];
    await modern.client.listen({ resourceSubscriptions: uris });
    for (const uri of uris) await old.client.subscribeResource({ uri });
    listeners.push(modern, old);
  }

  // A repeat in the first round would come before the end of the second.
  const expected = [];
  for (const index of [...servers.keys(), ...servers.keys()]) {
    await fetch(servers[index], toolCall("announce", { uri: uris[index] }));
    expected.push(uris[index]);
    await until("the change", () => listeners.every((it) => it.changes.length >= expected.length));
  }
  for (const { changes } of listeners) assert.deepEqual(changes, expected);
});

test("replicas join through TLS", async (t) => {
  const identity = await certificate(t);
  const flags = { handshake: "sessions", valkey: (await valkey(t, identity)).url };
  const { servers } = await cluster(t, flags, { SSL_CERT_FILE: identity.chain });
  const ping = handshakeRequest("ping", {}, await openSession(servers[0]));
  assert.equal((await fetch(servers[1], ping)).status, 200);
});

test("a wrong password or an unknown certificate is logged, without the password", async (t) => {
  const plain = (await valkey(t)).url.replace("word", "wrong");
  const secured = (await valkey(t, await certificate(t))).url;
  for (const [url, cause] of [
    [plain, /auth|password/i],
    [secured, /certificate/i],
  ]) {
    const server = await fixture(t, { handshake: "sessions", valkey: url, log: "trace" });
    assert.equal((await fetch(server.url, initialize())).status, 503);
    await until(`a line that matches ${cause}`, () => cause.test(server.stderr));
    for (const start of [PASSWORD.slice(0, 5), encodeURIComponent(PASSWORD.slice(0, 5))]) {
      assert.ok(!server.stderr.includes(start), server.stderr);
    }
  }
});
