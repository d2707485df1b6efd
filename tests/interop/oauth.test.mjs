// An official client that knows only the endpoint's URL gets a token for the examples jwt and notes.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { connect, HANDSHAKE, MODERN, newTransport, OLD_SDK } from "./support/clients.mjs";
import { issuer } from "./support/issuer.mjs";
import { scratch, serve, until } from "./support/process.mjs";

/** The storage and the browser that an application gives the client's OAuth flow. */
function application() {
  const kept = {};
  const redirectUrl = "http://127.0.0.1/callback";
  const keep = (name) => (value) => {
    kept[name] = value;
  };
  const authProvider = {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: keep("client"),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: keep("verifier"),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: keep("discovery"),
    tokens: () => kept.tokens,
    saveTokens: keep("tokens"),
    redirectToAuthorization: keep("login"),
  };
  /** Follows the last redirect, and gives what the client asked for there. */
  async function logIn(kind, url) {
    const { code } = await (await fetch(kept.login)).json();
    await newTransport(kind, url, { authProvider }).finishAuth(code);
    return Object.fromEntries(kept.login.searchParams);
  }
  return { authProvider, logIn };
}

/** Starts an example that trusts a new issuer. */
async function example(t, name, ...more) {
  const { url, jwks } = await issuer(t);
  const keys = join(await scratch(t), "jwks.json");
  await writeFile(keys, JSON.stringify(jwks));
  return serve(t, `examples/${name}`, [url, keys, ...more, "0"]);
}

for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
  test(`${kind.name} finds the issuer from a 401, and a further scope from a 403`, async (t) => {
    const { url } = await example(t, "jwt");
    const { authProvider, logIn } = application();

    await assert.rejects(connect(t, kind, url, { authProvider }), /Unauthorized/);
    const { resource, scope } = await logIn(kind, url);
    assert.deepEqual({ resource, scope }, { resource: url, scope: "notes:read" });
    const { call } = await connect(t, kind, url, { authProvider });
    assert.equal(await call("whoami"), "ada");

    await assert.rejects(call("erase"), /Unauthorized/);
    assert.match((await logIn(kind, url)).scope, /notes:write/);
    assert.equal(await call("erase"), "erased");
  });

  test(`${kind.name} reads without a token, logs in, steps up, and keeps its session`, async (t) => {
    const server = await example(t, "notes", ":memory:");
    const { authProvider, logIn } = application();
    const { call, transport } = await connect(t, kind, server.url, { authProvider });
    const session = transport.sessionId;
    assert.equal(session === undefined, kind === MODERN);
    assert.equal(await call("search", { query: "" }), '{"notes":[]}');

    await assert.rejects(call("mine"), /Unauthorized/);
    assert.equal((await logIn(kind, server.url)).scope, "notes:read");
    assert.equal(await call("mine"), '{"notes":[]}');

    await assert.rejects(call("add", { text: "milk" }), /Unauthorized/);
    const { scope } = await logIn(kind, server.url);
    assert.deepEqual(scope.split(" ").sort(), ["notes:read", "notes:write"]);
    assert.equal(await call("add", { text: "milk" }), "added");
    assert.equal(await call("mine"), '{"notes":["milk"]}');
    assert.equal(transport.sessionId, session);
    await until("the audit line", () => /who="ada" tool="add" status=403/.test(server.stderr));
  });
}

test("the notes example has metrics whose labels no client can multiply", async (t) => {
  const server = await example(t, "notes", ":memory:");
  const { call } = await connect(t, HANDSHAKE, server.url);
  await call("search", { query: "" });
  for (const name of ["made", "up"]) await assert.rejects(call(name));

  const response = await fetch(new URL("/metrics", server.url));
  assert.match(response.headers.get("content-type"), /^application\/openmetrics-text/);
  const text = await response.text();
  assert.match(text, /_count{method="tools\/call",tool="search",status="200",failed="false"} 1/);
  assert.match(text, /_count{method="tools\/call",tool="other",status="200",failed="true"} 2/);
  assert.match(text, /mcp_held{kind="sessions"} 1/);
});
