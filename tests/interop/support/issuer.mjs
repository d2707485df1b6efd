// An OAuth authorization server whose one user, ada, approves everything.

import { createHash, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { listen } from "./network.mjs";

/** @param {import("node:test").TestContext} t */
export async function issuer(t) {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const grants = new Map();

  function jwt(claims) {
    const signed = [{ alg: "ES256", kid: "first" }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    const signature = sign("sha256", signed, { key: privateKey, dsaEncoding: "ieee-p1363" });
    return `${signed}.${signature.toString("base64url")}`;
  }

  const routes = {
    "/.well-known/oauth-authorization-server": () => ({
      issuer: url,
      authorization_endpoint: `${url}/authorize`,
      registration_endpoint: `${url}/register`,
      token_endpoint: `${url}/token`,
      response_types_supported: ["code"],
      code_challenge_methods_supported: ["S256"],
    }),
    "/register": (body) => ({ ...JSON.parse(body), client_id: randomUUID() }),
    // In place of a login page and a redirect, it answers with the code.
    "/authorize": (_, query) => {
      const code = randomUUID();
      grants.set(code, Object.fromEntries(query));
      return { code };
    },
    "/token": (body) => {
      const { code, code_verifier = "" } = Object.fromEntries(new URLSearchParams(body));
      const { code_challenge, resource, scope } = grants.get(code) ?? {};
      if (code_challenge !== createHash("sha256").update(code_verifier).digest("base64url")) return;
      const exp = Math.floor(Date.now() / 1000) + 600;
      const access_token = jwt({ iss: url, sub: "ada", aud: resource, scope, exp });
      return { access_token, token_type: "Bearer", scope };
    },
  };

  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, url);
    const answer = routes[pathname]?.(await text(request), searchParams);
    response.writeHead(answer ? 200 : 400, { "Content-Type": "application/json" });
    response.end(JSON.stringify(answer ?? { error: "invalid_request" }));
  });
  const url = await listen(t, server);
  return { url, jwks: { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "first" }] } };
}
