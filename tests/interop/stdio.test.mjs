// Official clients start the demo, and it exits when they are done with it.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, HANDSHAKE, MODERN, OLD_SDK } from "./support/clients.mjs";
import { BUILT, launch, ROOT, scratch, until } from "./support/process.mjs";
import { toolCall } from "./support/wire.mjs";

const DEMO = join(BUILT, "mcp-sansio-demo");
const FIXTURE = join(BUILT, "fixture-server");
const CANCEL = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}\n';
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

const callLine = (id, name, args) =>
  `${JSON.stringify({ ...JSON.parse(toolCall(name, args).body), id })}\n`;
const callLines = (count, name, args) =>
  Array.from({ length: count }, (_, id) => callLine(id, name, args)).join("");
const heard = (server) => server.stdout.split("\n").slice(0, -1).map(JSON.parse);
const results = (server) => heard(server).filter((it) => it.result);
const exit = (server) => until("the exit", () => !server.isAlive()).then(() => server.exited);

describe("nothing is lost in silence", { concurrency: 6 }, () => {
  for (const runtime of ["tokio", "smol", "blocking"]) {
    const flags = ["--stdio", `--runtime=${runtime}`];
    const start = (t, ...more) => launch(t, FIXTURE, [...flags, ...more]);

    test(`on ${runtime}, what a tool prints goes to standard error`, async (t) => {
      const server = start(t);
      server.child.stdin.end(callLine(1, "print", { text: "a stray line" }));
      assert.equal(await exit(server), 0);
      assert.match(server.stderr, /^a stray line$/m);
      assert.equal(heard(server).length, 1);
    });

    test(`on ${runtime}, a tool's child finds its input empty`, async (t) => {
      const server = start(t);
      server.child.stdin.write(callLine(1, "start_cat"));
      await until("the child to end", () => server.stdout.includes("exit status: 0"));
      server.child.stdin.end(PING);
      assert.equal(await exit(server), 0);
      assert.ok(server.stdout.endsWith(PONG));
    });

    test(`on ${runtime}, pipes that another process makes non-blocking are served`, async (t) => {
      const parent = `
        const [program, ...flags] = process.argv.slice(1);
        child_process.spawn(program, flags, { stdio: "inherit" }).on("exit", process.exit);
        console.error(process.stdin.isTTY, process.stdout.isTTY);`;
      const server = launch(t, "node", ["-e", parent, FIXTURE, ...flags]);
      t.after(() => server.child.stdin.destroy());
      await until("the pipes to be touched", () => server.stderr.includes("undefined"));
      server.child.stdin.on("error", () => {}).write(PING);
      await sleep(300);
      server.child.stdout.pause();
      server.child.stdin.end(callLine(2, "echo", { text: "x".repeat(2_000_000) }));
      await sleep(1000);
      server.child.stdout.resume();
      assert.equal(await exit(server), 0);
      assert.equal(results(server).length, 2);
    });

    test(`on ${runtime}, a slow reader gets every result after the end of input`, async (t) => {
      const server = start(t);
      server.child.stdout.on("data", (text) => {
        server.child.stdout.pause();
        setTimeout(() => server.child.stdout.resume(), text.length / 100);
      });
      server.child.stdin.end(callLines(100, "echo", { text: "x".repeat(10_000) }));
      assert.equal(await server.exited, 0);
      assert.equal(results(server).length, 100);
    });

    test(`on ${runtime}, results that nobody reads end in an error`, async (t) => {
      const server = start(t);
      server.child.stdout.pause();
      server.child.stdin.end(callLines(100, "echo", { text: "x".repeat(10_000) }));
      assert.equal(await exit(server), 1);
      assert.match(server.stderr, /stopped reading/);
    });

    test(`on ${runtime}, senders wait for a reader that pauses while memory is short`, async (t) => {
      const server = start(t, "--memory-mib=8");
      server.child.stdout.pause();
      const args = { to: 40, message: "x".repeat(1000) };
      server.child.stdin.on("error", () => {}).write(callLines(400, "count", args));
      await sleep(3000);
      server.child.stdout.resume();
      await allAnswered(server, 400);
      assert.deepEqual([results(server).length, heard(server).length], [400, 400 * 41]);
    });

    test(`on ${runtime}, results that overdraw the memory are each answered`, async (t) => {
      const server = start(t, "--memory-mib=2");
      server.child.stdout.pause();
      server.child.stdin.on("error", () => {});
      for (let id = 0; id < 60; id++) {
        server.child.stdin.write(
          callLine(id, "large", { bytes: 200_000, delay_ms: 200 + 10 * id }),
        );
      }
      await sleep(1500);
      server.child.stdout.resume();
      await allAnswered(server, 60);
    });

    /** A server whose call was cancelled between two steps that are `delay_ms` apart. */
    async function cancelledHalfway(t, delay_ms) {
      const server = start(t);
      server.child.stdin.write(callLine(1, "two_steps", { delay_ms }));
      await until("the first step", () => server.stderr.includes("the first step"));
      server.child.stdin.write(CANCEL + PING);
      await until("the cancellation", () => server.stdout === PONG);
      return server;
    }

    test(`on ${runtime}, the end of input waits 2 s for work that runs to its end`, async (t) => {
      const [quick, slow] = await Promise.all([1000, 600_000].map((it) => cancelledHalfway(t, it)));
      for (const server of [quick, slow]) server.child.stdin.end();
      assert.deepEqual([await exit(quick), await exit(slow)], [0, 0]);
      assert.match(quick.stderr, /the second step/);
      assert.match(slow.stderr, /WARN.*unfinished/);
    });

    test(`on ${runtime}, SIGTERM waits longer for such work`, async (t) => {
      const server = await cancelledHalfway(t, 3500);
      assert.equal(await server.stop(), 0);
      assert.match(server.stderr, /the second step/);
    });

    test(`on ${runtime}, a stuck tool does not outlast the end of input`, async (t) => {
      await assertExitsThoughStuck(start(t));
    });
  }

  test("the manual's server exits at the end of input though a tool is stuck", async (t) => {
    await assertExitsThoughStuck(launch(t, join(BUILT, "examples/stuck"), []));
  });

  for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
    test(`${kind.name} learns at once that a request of 5 MiB is too long`, async (t) => {
      const { call } = await connect(t, kind, { command: DEMO, args: ["--stdio", "--log=off"] });
      const signal = AbortSignal.timeout(15_000);
      await assert.rejects(call("echo", { text: "x".repeat(5 << 20) }, { signal }), /body_bytes/);
      assert.equal(await call("echo", { text: "next" }), "next");
    });
  }
});

/** Waits for so many responses, and then for a clean exit at the end of input. */
async function allAnswered(server, count) {
  await until("every response", async () => {
    await sleep(200);
    return server.stdout.match(/^\{"jsonrpc":"2.0","id"/gm)?.length === count || !server.isAlive();
  });
  server.child.stdin.end();
  assert.equal(await exit(server), 0);
}

async function assertExitsThoughStuck(server) {
  server.child.stdin.write(callLine(1, "stuck"));
  await until("the tool to begin", () => server.stdout.includes("progress"));
  server.child.stdin.end();
  assert.equal(await exit(server), 0);
  assert.equal(heard(server).at(-1).error.code, -32603);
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
