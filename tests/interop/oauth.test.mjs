// An official client that knows only the endpoint's URL gets a token for tests/examples/jwt.rs.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { connect, HANDSHAKE, MODERN, newTransport, OLD_SDK } from "./support/clients.mjs";
import { issuer } from "./support/issuer.mjs";
import { scratch, serve } from "./support/process.mjs";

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

for (const kind of [MODERN, HANDSHAKE, OLD_SDK]) {
  test(`${kind.name} finds the issuer from a 401, and a further scope from a 403`, async (t) => {
    const { url: issuerUrl, jwks } = await issuer(t);
    const keys = join(await scratch(t), "jwks.json");
    await writeFile(keys, JSON.stringify(jwks));
    const { url } = await serve(t, "examples/jwt", [issuerUrl, keys, "0"]);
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
}
