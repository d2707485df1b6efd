// The line that the demo prints works when it is pasted into a shell.

import assert from "node:assert/strict";
import { test } from "node:test";
import { launch, RUNTIMES, serve, until } from "./support/process.mjs";

async function assertPastedLineWorks(t, flags, env) {
  const demo = await serve(t, "mcp-sansio-demo", ["--listen=127.0.0.1:0", ...flags]);
  const [line] = await until("the curl line", () => demo.stdout.match(/^curl .*\n/m));
  const shell = launch(t, "sh", ["-c", line], { env });
  assert.equal(await shell.exited, 0, shell.stderr);
  assert.deepEqual(JSON.parse(shell.stdout).result.content, [{ type: "text", text: "hello" }]);
}

for (const runtime of RUNTIMES) {
  test(`the printed curl line works on ${runtime}`, (t) =>
    assertPastedLineWorks(t, [`--runtime=${runtime}`]));
}

test("the printed curl line takes its token from $TOKEN", (t) =>
  assertPastedLineWorks(t, ["--token=ada=open-sesame"], { TOKEN: "open-sesame" }));
