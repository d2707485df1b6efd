// The official TypeScript clients, behind one small interface.

import assert from "node:assert/strict";
import * as current from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  ElicitRequestSchema,
  ResourceUpdatedNotificationSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";

/** @typedef {{ name: string, revision: string, isOldSdk?: boolean, options?: object }} Kind */

/** @type {Kind} */
export const MODERN = {
  name: "client 2.6, negotiating",
  revision: "2026-07-28",
  options: { versionNegotiation: { mode: "auto" } },
};
/** @type {Kind} */
export const HANDSHAKE = { name: "client 2.6", revision: "2025-11-25" };
/** @type {Kind} */
export const OLD_SDK = { name: "sdk 1.32", revision: "2025-11-25", isOldSdk: true };

const libraryOf = (kind) => (kind.isOldSdk ? { Client, StreamableHTTPClientTransport } : current);

/**
 * @param {Kind} kind
 * @param {string | { command: string, args: string[] }} url Or else a program to start.
 * @param {object} [options]
 */
export function newTransport(kind, url, options) {
  if (url.command) return new (kind.isOldSdk ? OldStdio : StdioClientTransport)(url);
  return new (libraryOf(kind).StreamableHTTPClientTransport)(new URL(url), options);
}

/**
 * Connects a client whose user agrees to everything but "wipe".
 * @param {import("node:test").TestContext} t
 * @param {Kind} kind
 * @param {string} url
 * @param {object} [transportOptions]
 */
export async function connect(t, kind, url, transportOptions) {
  const transport = newTransport(kind, url, transportOptions);
  const options = { capabilities: { elicitation: {} }, ...kind.options };
  const client = new (libraryOf(kind).Client)({ name: "interop", version: "1" }, options);
  const key = (schema) => (kind.isOldSdk ? schema : schema.shape.method.value);
  const changes = [];
  const errors = [];
  client.onerror = (error) => errors.push(error);
  client.setRequestHandler(key(ElicitRequestSchema), ({ params }) => ({
    action: "accept",
    content: { ok: !params.message.includes("wipe") },
  }));
  client.setNotificationHandler(key(ToolListChangedNotificationSchema), () => {
    changes.push("tools");
  });
  client.setNotificationHandler(key(ResourceUpdatedNotificationSchema), ({ params }) => {
    changes.push(params.uri);
  });
  t.after(() => client.close());
  await client.connect(transport);
  if (!url.command) assert.equal(transport.protocolVersion, kind.revision);
  else if (!kind.isOldSdk) assert.equal(client.getNegotiatedProtocolVersion(), kind.revision);

  /** Calls a tool, and gives its text. */
  async function call(name, args = {}, callOptions = {}) {
    const rest = kind.isOldSdk ? [undefined, callOptions] : [callOptions];
    const result = await client.callTool({ name, arguments: args }, ...rest);
    assert.ok(!result.isError, JSON.stringify(result));
    return result.content[0].text;
  }

  /** Calls `count`, and asserts that each step is seen once and in order. */
  async function count(args, onStep = () => {}) {
    const seen = [];
    const onprogress = ({ progress }) => {
      seen.push(progress);
      onStep(progress);
    };
    assert.equal(await call("count", args, { onprogress }), "done");
    const steps = Array.from({ length: args.to }, (_, index) => index + 1);
    assert.deepEqual(seen, steps);
  }

  return { client, transport, call, count, changes, errors };
}
