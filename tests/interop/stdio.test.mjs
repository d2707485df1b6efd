// Official clients start the demo, and it exits when they are done with it.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./support/clients.mjs";
import { BUILT, launch, ROOT, scratch, until } from "./support/process.mjs";

const DEMO = join(BUILT, "mcp-sansio-demo");
const PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n';
const PONG = '{"jsonrpc":"2.0","id":1,"result":{}}\n';

/** The demo, behind a shell that notes its log and its exit code. A signal would end the shell. */
async function demo(t, runtime) {
  const log = join(await scratch(t), "log");
  const line = `${DEMO} --stdio --runtime=${runtime} --log=debug 2>>${log}; echo "exit $?" >>${log}`;
  const logged = (text) => until(text, async () => text.test(await readFile(log, "utf8")));
  return { command: "sh", args: ["-c", line], logged };
}

for (const runtime of ["tokio", "smol", "blocking"]) {
  for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
    test(`${kind.name} starts and uses the demo on ${runtime}`, async (t) => {
      const { logged, ...program } = await demo(t, runtime);
      const { client, call, changes, errors } = await connect(t, kind, program);
      assert.ok((await client.listTools()).tools.some(({ name }) => name === "echo"));
      assert.equal(await call("echo", { text: "a\nb", region: "eu" }), "a\nb");
      assert.equal(await call("confirm", { action: "deploy" }), "confirmed: deploy");

      if (kind === MODERN) await client.listen({ toolsListChanged: true });
      await call("announce");
      await until("the change", () => changes.includes("tools"));

      const stop = new AbortController();
      const options = { onprogress: () => stop.abort(), signal: stop.signal };
      await assert.rejects(call("count", { to: 1000, delay_ms: 300 }, options));
      await logged(/cancelled.*Requested/);
      assert.deepEqual(errors, []);

      await client.close();
      await logged(/exit 0\n$/);
    });
  }

  test(`mcp 2.4 starts and uses the demo on ${runtime}`, async (t) => {
    const script = join(ROOT, "tests/interop/python_stdio.py");
    const python = launch(t, "python3", [script], { env: { DEMO, RUNTIME: runtime } });
    assert.equal(await python.exited, 0, python.stderr);
  });

  const start = (t, ...flags) => launch(t, DEMO, ["--stdio", `--runtime=${runtime}`, ...flags]);

  test(`on ${runtime}, only messages are printed, and the end of input ends it`, async (t) => {
    const server = start(t, "--log=trace");
    server.child.stdin.end(PING.repeat(20_000).trim());
    assert.equal(await server.exited, 0);
    assert.equal(server.stdout, PONG.repeat(20_000));
  });

  test(`on ${runtime}, SIGTERM or a closed output ends it while a read is blocked`, async (t) => {
    const [stopped, abandoned] = [start(t), start(t)];
    stopped.child.stdin.write(PING);
    await until("a reply", () => stopped.stdout);
    assert.equal(await stopped.stop(), 0);

    abandoned.child.stdout.destroy();
    abandoned.child.stdin.write(PING);
    assert.equal(await abandoned.exited, 0);
  });
}

test("a server that requires tokens serves stdio only for a named principal", async (t) => {
  const refused = launch(t, DEMO, ["--stdio", "--token=a=b"]);
  assert.equal(await refused.exited, 1);
  assert.match(refused.stderr, /name their principal/);

  const served = launch(t, DEMO, ["--stdio", "--token=a=b", "--principal=a"]);
  served.child.stdin.end(PING);
  assert.deepEqual([await served.exited, served.stdout], [0, PONG]);
});

test("Inspector's CLI starts the demo, lists and calls", async (t) => {
  async function inspect(...args) {
    const { logged, command, args: own } = await demo(t, "tokio");
    const env = { HOME: await scratch(t) };
    const cli = launch(t, "mcp-inspector", ["--cli", command, ...own, "--", ...args], { env });
    assert.equal(await cli.exited, 0, cli.stderr);
    await logged(/exit 0\n$/);
    return JSON.parse(cli.stdout);
  }
  assert.equal((await inspect("--method", "tools/list")).tools[0].name, "echo");
  const call = ["--method", "tools/call", "--tool-name", "count", "--tool-arg", "to=3"];
  assert.equal((await inspect(...call)).content[0].text, "done");
});
