// Debian's nginx, in a folder of its own.

import { chmod, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { freePort, untilListening } from "./network.mjs";
import { launch, ROOT, scratch } from "./process.mjs";

export const DOCUMENTED = await readFile(join(ROOT, "tests/examples/nginx.conf"), "utf8");

/**
 * The documented configuration in front of `urls`, for `nginx`. It has TLS only with a certificate.
 * @param {string[]} urls
 * @param {{ chain: string, key: string }} [certificate]
 */
export function documentedFor(urls, certificate) {
  const replicas = (line) => urls.map((url) => line.replace("127.0.0.1:8080", new URL(url).host));
  const config = DOCUMENTED.replace(/server 127.*/, (line) => replicas(line).join("\n"));
  return (address) =>
    certificate
      ? config
          .replace("443 ssl", `${address} ssl`)
          .replace("/etc/ssl/mcp/chain.pem", certificate.chain)
          .replace("/etc/ssl/mcp/key.pem", certificate.key)
      : config.replaceAll(/ssl_cert.*/g, "").replace("443 ssl", address);
}

/**
 * @param {import("node:test").TestContext} t
 * @param {(address: string) => string} configure Gives the inside of the `http` block.
 */
export async function nginx(t, configure) {
  const [folder, port] = [await scratch(t), await freePort()];
  // When root starts nginx, its workers are another user.
  await chmod(folder, 0o755);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `daemon off;
    pid nginx.pid;
    events {}
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join("\n")}
      ${configure(`127.0.0.1:${port}`)}
    }`;
  await writeFile(join(folder, "nginx.conf"), config);
  const args = ["-p", folder, "-c", "nginx.conf", "-e", "stderr"];
  // It logs each request that it takes from a stopped replica to the next.
  const noise = /^.*Connection refused.*\n/gm;
  await untilListening(launch(t, "nginx", args, { signal: "SIGTERM", noise }), port);
  return `http://127.0.0.1:${port}/mcp`;
}
