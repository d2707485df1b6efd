// Three replicas, each on another adapter, with Valkey between them and nginx in front.

import { freePort, untilListening } from "./network.mjs";
import { documentedFor, nginx } from "./nginx.mjs";
import { fixture, launch, RUNTIMES, scratch, until } from "./process.mjs";
import { initialize } from "./wire.mjs";

export const PASSWORD = "p@ss/word";

/**
 * A Valkey server with a password, which keeps nothing across a restart.
 * @param {import("node:test").TestContext} t
 * @param {{ chain: string, key: string }} [certificate] With one, it speaks only TLS.
 */
export async function valkey(t, certificate) {
  const [dir, port] = [await scratch(t), await freePort()];
  const tls = certificate && {
    port: 0,
    "tls-port": port,
    "tls-cert-file": certificate.chain,
    "tls-key-file": certificate.key,
    "tls-auth-clients": "no",
  };
  const settings = { bind: "127.0.0.1", port, dir, save: "", requirepass: PASSWORD, ...tls };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, `${value}`]);
  let running;
  const server = {
    url: `${tls ? "rediss" : "redis"}://:${encodeURIComponent(PASSWORD)}@127.0.0.1:${port}`,
    stop: () => running.stop(),
    start() {
      running = launch(t, "valkey-server", args);
      return untilListening(running, port);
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
