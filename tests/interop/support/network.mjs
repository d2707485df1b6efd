// Small servers on loopback, and what they need.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { launch, scratch, until } from "./process.mjs";

/**
 * Lets `server` listen for the length of the test, and gives its origin.
 * @param {import("node:test").TestContext} t
 * @param {import("node:net").Server} server
 */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections?.());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A port for a program that cannot pick its own. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/**
 * @param {ReturnType<typeof launch>} program
 * @param {number} port
 */
export function untilListening(program, port) {
  return until(`port ${port} to open`, () => {
    assert.ok(program.isAlive(), program.stdout + program.stderr);
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(
      () => socket.end(),
      () => false,
    );
  });
}

/**
 * Makes a self-signed certificate for localhost.
 * @param {import("node:test").TestContext} t
 */
export async function certificate(t) {
  const folder = await scratch(t);
  const [chain, key] = [join(folder, "chain.pem"), join(folder, "key.pem")];
  const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1
    -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1
    -addext basicConstraints=critical,CA:FALSE`.split(/\s+/);
  const openssl = launch(t, "openssl", [...args, "-out", chain, "-keyout", key]);
  assert.equal(await openssl.exited, 0, openssl.stderr);
  return { chain, key, pem: await readFile(chain, "utf8") };
}

/**
 * Passes bytes to and from `url`. `cut` breaks every connection that is open, and `lead` sets the
 * port that new ones go to. With none, they are refused.
 * @param {import("node:test").TestContext} t
 * @param {string} url
 */
export async function relay(t, url) {
  const target = new URL(url);
  const sockets = new Set();
  let port = target.port;
  let sent = "";
  const server = createServer((client) => {
    if (!port) return client.destroy();
    const upstream = connect(port, target.hostname);
    client.on("data", (bytes) => {
      sent += bytes;
    });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from.setNoDelay());
      from.on("error", () => to.destroy()).pipe(to);
    }
  });
  const cut = () => {
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  const lead = (next) => {
    port = next;
  };
  t.after(cut);
  const own = new URL(url);
  own.host = new URL(await listen(t, server)).host;
  return { url: own.href, cut, lead, sent: () => sent };
}
