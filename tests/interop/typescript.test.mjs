// The official TypeScript clients, in each era and handshake mode, on each adapter.

import assert from "node:assert/strict";
import { test } from "node:test";
import { alone, describeClients } from "./support/checks.mjs";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./support/clients.mjs";
import { fixture, RUNTIMES } from "./support/process.mjs";

for (const runtime of RUNTIMES) describeClients(`on ${runtime}`, alone(runtime));

test("a handshake that is refused tells the client which revision to use", async (t) => {
  const { url } = await fixture(t, { handshake: "refuse" });
  for (const kind of [HANDSHAKE, OLD_SDK]) {
    await assert.rejects(connect(t, kind, url), /2026-07-28/);
  }
  const { call } = await connect(t, MODERN, url);
  assert.equal(await call("echo", { text: "modern" }), "modern");
});
