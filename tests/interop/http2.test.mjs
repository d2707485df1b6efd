// Node's HTTP/2 client, through axum.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, constants } from "node:http2";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fixture } from "./support/process.mjs";
import { messagesIn, toolCall, untilStat } from "./support/wire.mjs";

test("one connection streams two calls, and a reset cancels only one", async (t) => {
  const { url } = await fixture(t, { runtime: "axum" });
  const connection = connect(url).on("error", () => {});
  t.after(() => connection.destroy());
  async function start(args) {
    const { headers, body } = toolCall("count", args);
    const stream = connection.request({ ":method": "POST", ":path": "/mcp", ...headers }).end(body);
    const [head] = await once(stream, "response");
    assert.equal(head["content-type"], "text/event-stream");
    return stream;
  }

  const endless = await start({ to: 100_000, delay_ms: 50 });
  const short = await start({ to: 5, delay_ms: 100 });
  endless.close(constants.NGHTTP2_CANCEL);

  const messages = messagesIn(await text(short));
  const seen = messages.map(({ params, result }) => params?.progress ?? result.content[0].text);
  assert.deepEqual(seen, [1, 2, 3, 4, 5, "done"]);
  await untilStat(url, "counting", 0);
});
