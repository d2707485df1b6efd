// The official TypeScript clients against the examples of embedding.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./support/clients.mjs";
import { serve, until } from "./support/process.mjs";

async function start(t, kind, example) {
  return connect(t, kind, (await serve(t, `examples/${example}`, ["0"])).url);
}

for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
  test(`${kind.name} uses the server on a bare mio loop`, async (t) => {
    const { client, call, errors } = await start(t, kind, "mio_server");
    const names = (await client.listTools()).tools.map(({ name }) => name);
    assert.deepEqual(names, ["echo"]);
    assert.equal(await call("echo", { text: "Zürich" }), "Zürich");
    // More than a socket takes at once.
    const text = "x".repeat(3 << 20);
    assert.ok((await call("echo", { text })) === text);
    assert.deepEqual(errors, []);
  });

  test(`${kind.name} moves a rover in a game's loop`, async (t) => {
    const { call, errors } = await start(t, kind, "game");
    const seen = [];
    const onprogress = ({ progress }) => seen.push(progress);
    assert.equal(await call("drive", { steps: 3 }, { onprogress }), "The rover is at 3.");
    assert.deepEqual([seen, errors], [[1, 2, 3], []]);
  });

  describe(`${kind.name}, on an rmcp macro server`, () => {
    test("lists tools and calls one with a region that is not ASCII", async (t) => {
      const { client, call } = await start(t, kind, "macro_server");
      assert.ok((await client.listTools()).tools.some(({ name }) => name === "echo"));
      assert.equal(await call("echo", { text: "é", region: "Zürich 東京" }), "é");
    });

    test("sees progress and completes confirm", async (t) => {
      const { call, count, errors } = await start(t, kind, "macro_server");
      await count({ to: 5, delay_ms: 10 });
      assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");
      assert.equal(await call("confirm", { action: "wipe" }), "declined: wipe");
      assert.deepEqual(errors, []);
    });

    test("hears a change", async (t) => {
      const { client, call, changes } = await start(t, kind, "macro_server");
      if (kind === MODERN) await client.listen({ toolsListChanged: true });
      await call("announce");
      await until("the change", () => changes.includes("tools"));
    });

    test("cancels a call", async (t) => {
      const { call } = await start(t, kind, "macro_server");
      const abort = new AbortController();
      const endless = call("count", { to: 1, delay_ms: 3_600_000 }, { signal: abort.signal });
      const failure = assert.rejects(endless);
      await until("the call to start", async () => (await call("counting")) === "1");
      abort.abort();
      await failure;
      await until("the call to end", async () => (await call("counting")) === "0");
    });
  });
}
