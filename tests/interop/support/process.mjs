// Starts and stops the programs under test. Each ends with the test that started it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** Every value of `--runtime`. */
export const RUNTIMES = ["tokio", "smol", "blocking", "axum"];

export const ROOT = resolve(import.meta.dirname, "../../..");

export const BUILT = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");
const PATIENCE_MS = 20_000;

/**
 * Waits until `probe` gives something truthy, and returns that.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 */
export async function until(what, probe) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const found = await probe();
    if (found) return found;
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(10);
  }
}

/**
 * @param {import("node:test").TestContext} t
 * @param {string} program
 * @param {string[]} args
 * @param {{ env?: object, cwd?: string, signal?: NodeJS.Signals, noise?: RegExp }} options
 *   `signal` ends it. A failed test shows the end of its log, without `noise`.
 */
export function launch(t, program, args, { env, cwd, signal = "SIGKILL", noise = /^$/ } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  const running = {
    child,
    stdout: "",
    stderr: "",
    /** The exit code, or the name of the signal that ended it. */
    exited: once(child, "close").then(([code, cause]) => code ?? cause),
    isAlive: () => child.exitCode === null && child.signalCode === null,
    signal: (name) => child.kill(name),
    /** @param {NodeJS.Signals} how */
    stop(how = "SIGTERM") {
      child.kill(how);
      return running.exited;
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      running[stream] += text;
    });
  }
  t.after(() => {
    const log = t.passed ? "" : running.stderr.replace(noise, "");
    if (log) t.diagnostic(`${program}: ${log.slice(-2000)}`);
    return running.stop(signal);
  });
  return running;
}

/**
 * Starts one of our programs, which prints its URL first.
 * @param {import("node:test").TestContext} t
 * @param {string} program A path under target/debug.
 * @param {string[]} args
 * @param {object} [env]
 */
export async function serve(t, program, args, env) {
  const server = launch(t, join(BUILT, program), args, { env });
  await until(`${program} to listen`, () => server.stdout.includes("\n") || !server.isAlive());
  assert.match(server.stdout, /^https?:/, `${program} did not start: ${server.stderr}`);
  return Object.assign(server, { url: server.stdout.split("\n")[0] });
}

/**
 * Starts the fixture server, on a free port unless `flags` names one.
 * @param {import("node:test").TestContext} t
 * @param {Record<string, string | number>} flags Such as `{ runtime: "smol" }`.
 * @param {object} [env]
 */
export function fixture(t, flags = {}, env = {}) {
  const all = Object.entries({ listen: "127.0.0.1:0", ...flags });
  const args = all.map(([name, value]) => `--${name}=${value}`);
  return serve(t, "fixture-server", args, env);
}

/**
 * A folder that is removed after the test.
 * @param {import("node:test").TestContext} t
 */
export async function scratch(t) {
  const folder = await mkdtemp(join(tmpdir(), "mcp-sansio-"));
  t.after(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
