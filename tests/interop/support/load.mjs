// Steady calls from many clients, and what became of each.

import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { messagesIn, toolCall } from "./wire.mjs";

/** Load ends after this long, whatever the test does. */
const LONGEST_MS = 120_000;

const CALLS = [
  ["echo", { text: "done" }],
  ["count", { to: 3, delay_ms: 5 }],
  ["count", { to: 4, delay_ms: 100 }],
];

/**
 * Runs each of `clients` again and again, and counts the outcomes that they give. A client stops
 * at its first outcome that is not "done".
 * @param {import("node:test").TestContext} t
 * @param {(() => Promise<string>)[]} clients
 */
export function load(t, clients) {
  const outcomes = { done: 0 };
  let deadline = Date.now() + LONGEST_MS;
  const running = clients.map(async (client) => {
    for (let outcome = "done"; outcome === "done" && Date.now() < deadline; ) {
      outcome = await client().catch((error) => error.code ?? error.message);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    }
  });
  const ended = Promise.all(running).then(() => outcomes);
  const stop = () => {
    deadline = 0;
    return ended;
  };
  t.after(() => void stop());
  return { outcomes, ended, stop };
}

/**
 * Clients for `load` that make quick, streaming and slow calls, and never retry. Half of them keep
 * their connection, and half open one for each call.
 *
 * With `askFirst` they send a call only after `100 Continue`. That tells a call which the server
 * accepted from one whose connection was refused or closed as idle: its outcome is "not sent".
 * @param {string} url
 * @param {number} count
 */
export function plainClients(url, count, { askFirst = false } = {}) {
  const headers = askFirst ? { Expect: "100-continue" } : {};
  return Array.from({ length: count }, (_, index) => {
    const agent = new Agent({ keepAlive: index % 2 === 0 });
    const { body, ...options } = toolCall(...CALLS[index % CALLS.length], headers);
    return async () => {
      const sending = request(url, { ...options, agent }).on("error", () => {});
      if (askFirst && !(await once(sending, "continue").catch(() => false))) return "not sent";
      const [response] = await once(sending.end(body), "response");
      const last = messagesIn(await text(response)).at(-1);
      return last?.result?.content[0].text ?? `${response.statusCode} ${JSON.stringify(last)}`;
    };
  });
}
