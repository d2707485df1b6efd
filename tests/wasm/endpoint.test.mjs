// The official TypeScript clients against the module. Their `fetch` is the module's.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { describe, test } from "node:test";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "../interop/support/clients.mjs";
import { until } from "../interop/support/process.mjs";
import { toolCall } from "../interop/support/wire.mjs";
import { instantiate } from "./endpoint.mjs";

const ENDPOINT = "http://localhost/mcp";
const code = await readFile(process.env.MODULE);

async function start() {
  const endpoint = await instantiate(code);
  // Node stops passing an abort on to a Request that has been collected.
  const requests = [];
  function fetch(url, init) {
    requests.push(new Request(url, init));
    return endpoint.fetch(requests.at(-1));
  }
  return { fetch, untilIdle: () => until("an idle transport", () => endpoint.load() === 0) };
}

for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
  describe(kind.name, () => {
    test("lists, calls, sees progress and gives input", async (t) => {
      const { fetch, untilIdle } = await start();
      const { client, call, count, errors } = await connect(t, kind, ENDPOINT, { fetch });
      const text = "two\nlines \u{1F980}".repeat(50_000);

      assert.equal((await client.listTools()).tools.length, 3);
      assert.equal(await call("echo", { text }), text);
      await count({ to: 5, delay_ms: 10 });
      assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
      assert.deepEqual(errors, []);
      await untilIdle();
    });
  });
}

test("progress arrives while a call runs, and an abort cancels the call", async (t) => {
  const { fetch, untilIdle } = await start();
  const { call } = await connect(t, MODERN, ENDPOINT, { fetch });
  const abort = new AbortController();
  const options = { signal: abort.signal, onprogress: () => abort.abort() };

  await assert.rejects(call("count", { to: 2, delay_ms: 60_000 }, options));

  assert.ok(abort.signal.aborted);
  await untilIdle();
});

test("a stream larger than its limit arrives whole", async () => {
  const { fetch } = await start();

  const text = await (await fetch(ENDPOINT, toolCall("count", { to: 10_000 }))).text();

  const steps = [...text.matchAll(/"progress":(\d+)/g)].map(([, step]) => Number(step));
  assert.deepEqual(
    steps,
    Array.from({ length: 10_000 }, (_, index) => index + 1),
  );
});

test("a wrong host, a wrong origin and a large body are refused", async () => {
  const { fetch } = await start();
  const status = async (url, init) => (await fetch(url, init)).status;

  assert.equal(await status("http://other.example/mcp", toolCall("echo")), 403);
  assert.equal(await status(ENDPOINT, toolCall("echo", {}, { Origin: "https://a.example" })), 403);
  assert.equal(await status(ENDPOINT, toolCall("echo", { text: "x".repeat(5 << 20) })), 413);
});
