// Three replicas, each on another adapter, with Valkey between them and nginx in front.

import assert from "node:assert/strict";
import { freePort, untilListening } from "./network.mjs";
import { documentedFor, nginx } from "./nginx.mjs";
import { fixture, launch, RUNTIMES, scratch, until } from "./process.mjs";
import { handshakeRequest, initialize } from "./wire.mjs";

export const PASSWORD = "p@ss/word";

/**
 * A Valkey server with a password, which keeps nothing across a restart.
 * @param {import("node:test").TestContext} t
 * @param {{ chain: string, key: string }} [certificate] With one, it speaks only TLS.
 * @param {Record<string, string | number>} [more] Further settings.
 */
export async function valkey(t, certificate, more) {
  const [dir, port] = [await scratch(t), await freePort()];
  const tls = certificate && {
    port: 0,
    "tls-port": port,
    "tls-cert-file": certificate.chain,
    "tls-key-file": certificate.key,
    "tls-auth-clients": "no",
  };
  const plain = { bind: "127.0.0.1", port, dir, save: "", requirepass: PASSWORD };
  const settings = Object.entries({ ...plain, ...tls, ...more });
  const args = settings.flatMap(([name, value]) => [`--${name}`, `${value}`]);
  let running;
  const server = {
    port,
    url: `${tls ? "rediss" : "redis"}://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`,
    stop: () => running.stop(),
    signal: (name) => running.signal(name),
    start() {
      running = launch(t, "valkey-server", args);
      return untilListening(running, port);
    },
    /** Runs a command, and gives its reply. */
    async run(...words) {
      const env = { REDISCLI_AUTH: PASSWORD };
      const cli = launch(t, "valkey-cli", ["-e", "-p", `${port}`, ...words.map(String)], { env });
      assert.equal(await cli.exited, 0, cli.stderr);
      return cli.stdout.trim();
    },
    /** A number from INFO. */
    async info(name) {
      return Number((await server.run("INFO")).match(new RegExp(`^${name}:(\\d+)`, "m"))[1]);
    },
  };
  await server.start();
  return server;
}

/**
 * @param {import("node:test").TestContext} t
 * @param {Record<string, string>} flags For each replica.
 * @param {object} [env]
 */
export async function cluster(t, flags, env) {
  async function start(index, listen) {
    const all = { runtime: RUNTIMES[index], listen, ...flags };
    const replica = await fixture(t, all, { MCP_STATE_KEY: "5e".repeat(32), ...env });
    return Object.assign(replica, {
      async restart() {
        replicas[index] = await start(index, new URL(replica.url).host);
      },
    });
  }
  const replicas = await Promise.all([0, 1, 2].map((index) => start(index, "127.0.0.1:0")));
  const servers = replicas.map(({ url }) => url);
  return { replicas, servers, url: await nginx(t, documentedFor(servers)) };
}

/**
 * A cluster with a Valkey server of its own.
 * @param {import("node:test").TestContext} t
 * @param {string} handshake
 */
export async function joined(t, handshake) {
  const store = await valkey(t);
  return { store, ...(await cluster(t, { handshake, valkey: store.url })) };
}

/**
 * Opens a session that the replica at `url` holds, and gives the header that names it.
 * @param {string} url
 */
export async function openSession(url) {
  const open = async () => (await fetch(url, initialize())).headers.get("mcp-session-id");
  return { "Mcp-Session-Id": await until("a session", open) };
}

/**
 * Gives the status of a ping in a session.
 * @param {string} url
 * @param {Record<string, string>} session
 */
export async function pinged(url, session) {
  const response = await fetch(url, handshakeRequest("ping", {}, session));
  await response.arrayBuffer();
  return response.status;
}

/**
 * Calls a tool in a session, and asks for progress.
 * @param {string} url
 * @param {Record<string, string>} session
 * @param {string} name
 * @param {object} args
 * @param {number} [id]
 */
export function callIn(url, session, name, args, id = 1) {
  const params = { name, arguments: args, _meta: { progressToken: id } };
  const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
  return fetch(url, { ...handshakeRequest("tools/call", {}, session), body });
}

/**
 * Reads a stream in the background. `text` is what has come so far.
 * @param {import("node:test").TestContext} t
 * @param {Response} response
 */
export function follow(t, response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const stream = { text: "", leave: () => reader.cancel().catch(() => {}) };
  async function read() {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      stream.text += next.value;
    }
  }
  stream.ended = read().then(
    () => "ended",
    () => "broken",
  );
  t.after(stream.leave);
  return stream;
}
