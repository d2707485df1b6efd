// Plain requests, for what a client library would hide.

import { until } from "./process.mjs";

/**
 * The options of a `fetch` that calls a tool in 2026-07-28, and asks for progress.
 * @param {string} name
 * @param {object} args
 * @param {Record<string, string>} headers
 */
export function toolCall(name, args = {}, headers = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    progressToken: 1,
  };
  const mirrored = {
    "MCP-Protocol-Version": "2026-07-28",
    "Mcp-Method": "tools/call",
    "Mcp-Name": name,
  };
  return post("tools/call", { name, arguments: args, _meta }, { ...mirrored, ...headers });
}

/**
 * The options of a `fetch` that sends a handshake-era request.
 * @param {string} method
 * @param {object} params
 * @param {Record<string, string>} headers
 */
export function handshakeRequest(method, params = {}, headers = {}) {
  return post(method, params, { "MCP-Protocol-Version": "2025-11-25", ...headers });
}

/** @param {Record<string, string>} [headers] */
export function initialize(headers) {
  const clientInfo = { name: "interop", version: "1" };
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };
  return handshakeRequest("initialize", params, headers);
}

function post(method, params, headers) {
  const Accept = "application/json, text/event-stream";
  return {
    method: "POST",
    headers: { Accept, "Content-Type": "application/json", ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  };
}

/**
 * What one or more fixture servers hold just now, added up.
 * @param {string | string[]} servers
 * @returns {Promise<Record<string, number>>}
 */
export async function stats(servers) {
  const sums = {};
  for (const url of [servers].flat()) {
    const { result } = await (await fetch(url, toolCall("stats"))).json();
    for (const [name, count] of Object.entries(result.structuredContent)) {
      sums[name] = (sums[name] ?? 0) + count;
    }
  }
  return sums;
}

/**
 * Waits for one of those counts to have a value.
 * @param {string | string[]} servers
 * @param {string} name
 * @param {number} value
 */
export function untilStat(servers, name, value) {
  return until(`${name} to be ${value}`, async () => (await stats(servers))[name] === value);
}

/**
 * The messages in a whole response body, whether it is JSON or an event stream.
 * @param {string} body
 * @returns {object[]}
 */
export function messagesIn(body) {
  const texts = body.startsWith("{") ? [body] : (body.match(/(?<=^data: ).+(?=\n\n)/gm) ?? []);
  return texts.map((text) => JSON.parse(text));
}
