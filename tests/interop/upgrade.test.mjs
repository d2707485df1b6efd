// The released demo and today's fixture serve side by side, on one Valkey.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { callIn, follow, openSession, pinged, valkey } from "./support/cluster.mjs";
import { relay } from "./support/network.mjs";
import { serve, until } from "./support/process.mjs";
import { handshakeRequest, initialize, messagesIn, toolCall } from "./support/wire.mjs";

const start = (t, program, url) =>
  serve(t, program, ["--listen=127.0.0.1:0", "--handshake=sessions", `--valkey=${url}`]);

for (const programs of [
  ["released-demo", "fixture-server"],
  ["fixture-server", "released-demo"],
]) {
  describe(`${programs[0]} holds a session, beside ${programs[1]}`, { concurrency: 4 }, () => {
    async function pair(t) {
      const store = await valkey(t);
      const line = await relay(t, store.url);
      const holder = await start(t, programs[0], line.url);
      const other = await start(t, programs[1], store.url);
      await until("both links", () => [holder, other].every((it) => /connected/.test(it.stderr)));
      const session = await openSession(holder.url);
      assert.equal(await pinged(other.url, session), 200);
      return { store, line, holder, other, session };
    }

    test("large calls, streams, answers and changes pass between them", async (t) => {
      const { holder, other, session } = await pair(t);
      const headers = { Accept: "text/event-stream", ...session };
      const listener = follow(t, await fetch(other.url, { headers }));

      const text = "x".repeat(1_500_000);
      for (const id of [1, 2]) {
        const echoed = await (await callIn(other.url, session, "echo", { text }, id)).text();
        assert.ok(messagesIn(echoed).at(-1).result.content[0].text === text);
      }
      const counted = await (await callIn(other.url, session, "count", { to: 3000 })).text();
      assert.equal(messagesIn(counted).length, 3001);

      const hello = JSON.parse(initialize().body);
      hello.params.capabilities = { elicitation: {} };
      const opened = await fetch(holder.url, { ...initialize(), body: JSON.stringify(hello) });
      const asked = { "Mcp-Session-Id": opened.headers.get("mcp-session-id") };
      const call = follow(t, await callIn(holder.url, asked, "confirm", { action: "deploy" }));
      const { id } = await until("the question", () => messagesIn(call.text)[0]);
      const result = { action: "accept", content: { ok: true } };
      const body = JSON.stringify({ jsonrpc: "2.0", id, result });
      const answer = await fetch(other.url, { ...handshakeRequest("", {}, asked), body });
      assert.equal(answer.status, 202);
      await call.ended;
      assert.equal(messagesIn(call.text).at(-1).result.content[0].text, "confirmed: deploy");

      // A message that either could not read would have ended the relay, or added changes.
      for (const { url } of [holder, other]) await fetch(url, toolCall("announce"));
      await until("both changes", () => messagesIn(listener.text).length >= 2);
      const methods = messagesIn(listener.text).map((it) => it.method);
      assert.deepEqual(methods, Array(2).fill("notifications/tools/list_changed"));
    });

    for (const signal of ["SIGTERM", "SIGKILL"]) {
      test(`the session is taken over after ${signal}`, async (t) => {
        const { holder, other, session } = await pair(t);
        await (await callIn(holder.url, session, "count", { to: 2 })).text();

        await holder.stop(signal);

        assert.equal(await pinged(other.url, session), 200);
      });
    }

    if (programs[0] === "released-demo") {
      test("the released holder lets go of a session that was deleted meanwhile", async (t) => {
        const { store, line, holder, other, session } = await pair(t);
        line.lead(undefined);
        line.cut();
        assert.equal((await fetch(other.url, { method: "DELETE", headers: session })).status, 200);

        line.lead(store.port);

        await until(
          "the holder to let go",
          async () => (await pinged(holder.url, session)) === 503,
        );
        assert.equal(await pinged(other.url, session), 404);
      });
    }
  });
}
