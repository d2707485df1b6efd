// Through nginx: with nothing but `proxy_pass`, and with the configuration in the docs.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setDefaultCACertificates } from "node:tls";
import { connect, HANDSHAKE, MODERN } from "./support/clients.mjs";
import { certificate, listen } from "./support/network.mjs";
import { DOCUMENTED, documentedFor, nginx } from "./support/nginx.mjs";
import { fixture, ROOT, RUNTIMES } from "./support/process.mjs";
import { messagesIn, toolCall, untilStat } from "./support/wire.mjs";

const IMPATIENT = "proxy_read_timeout 2s;";
const QUIET = { to: 1, delay_ms: 5000 };

const trusted = [];

function bare(t, url, extra = "") {
  const location = `location / { proxy_pass ${new URL(url).origin}; }`;
  return nginx(t, (address) => `${extra} server { listen ${address}; ${location} }`);
}

async function documented(t, url, extra = "") {
  const identity = await certificate(t);
  trusted.push(identity.pem);
  setDefaultCACertificates(trusted);
  const configure = documentedFor([url], identity);
  return (await nginx(t, (address) => extra + configure(address))).replace("http:", "https:");
}

const CHECKS = {
  async "each progress event arrives before the next is sent"(t, runtime, proxy) {
    const { url } = await fixture(t, { runtime });
    const { count } = await connect(t, MODERN, await proxy(t, url));
    const [delay, began, waits] = [1500, performance.now(), []];
    await count({ to: 3, delay_ms: delay }, () => waits.push(performance.now() - began));
    // The handler cannot send step n until n delays have passed.
    const stepsSent = waits.map((wait) => Math.floor(wait / delay));
    assert.deepEqual(stepsSent, [1, 2, 3], `they came after ${waits} ms`);
  },

  async "keep-alives hold a quiet stream past proxy_read_timeout"(t, runtime, proxy) {
    const { url } = await fixture(t, { runtime, "keep-alive-ms": 200 });
    const response = await fetch(await proxy(t, url, IMPATIENT), toolCall("count", QUIET));
    assert.equal(messagesIn(await response.text()).at(-1).result.content[0].text, "done");
  },

  async "a disconnect cancels the handler, before and after the head"(t, runtime, proxy) {
    const { url } = await fixture(t, { runtime, "keep-alive-ms": 0 });
    const front = await proxy(t, url);
    for (const delay_ms of [3_600_000, 50]) {
      const abort = new AbortController();
      const request = { ...toolCall("count", { to: 100_000, delay_ms }), signal: abort.signal };
      const head = fetch(front, request);
      const failure = assert.rejects(head.then((response) => response.text()));
      await (delay_ms === 50 ? head : untilStat(url, "counting", 1));
      abort.abort();
      await failure;
      await untilStat(url, "counting", 0);
    }
  },

  async "a client with a session completes confirm"(t, runtime, proxy) {
    const { url } = await fixture(t, { runtime, handshake: "sessions" });
    const { call } = await connect(t, HANDSHAKE, await proxy(t, url));
    assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
  },
};

for (const proxy of [bare, documented]) {
  for (const [name, check] of Object.entries(CHECKS)) {
    describe(`${proxy.name} nginx: ${name}`, { concurrency: true }, () => {
      for (const runtime of RUNTIMES) test(runtime, (t) => check(t, runtime, proxy));
    });
  }
}

test("without keep-alives, nginx gives up on the same quiet call", async (t) => {
  const { url } = await fixture(t, { "keep-alive-ms": 0 });
  const response = await fetch(await bare(t, url, IMPATIENT), toolCall("count", QUIET));
  assert.equal(response.status, 504);
});

test("the documented configuration passes a large body and every mirrored header", async (t) => {
  const text = "x".repeat(3 << 20);
  const { call } = await connect(t, MODERN, await documented(t, (await fixture(t)).url));
  assert.ok((await call("echo", { text })) === text);

  const name = "mcp-param-tenant_id";
  const mirror = createServer((request, response) => response.end(request.headers[name]));
  const front = await documented(t, await listen(t, mirror));
  assert.equal(await (await fetch(front, { headers: { [name]: "7" } })).text(), "7");
});

test("the docs show the configuration that is tested", async () => {
  const page = await readFile(join(ROOT, "docs/deploying.md"), "utf8");
  assert.ok(page.includes(DOCUMENTED));
});
