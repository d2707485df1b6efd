// The official Python client on each adapter. The checks are in python_client.py.

import { test } from "node:test";
import { alone, assertPythonWorks } from "./support/checks.mjs";
import { RUNTIMES } from "./support/process.mjs";

for (const runtime of RUNTIMES) {
  test(`mcp 2.4 works in each era and handshake mode on ${runtime}`, (t) =>
    assertPythonWorks(t, alone(runtime)));
}
