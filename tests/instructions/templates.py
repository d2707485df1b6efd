"""Counts the fixture's instructions for one read among 10 templates, and among 1,000."""

import argparse
import http.client
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

READS = 50
TOLERANCE = 1.05


def send(client: http.client.HTTPConnection, method: str, params: dict[str, object]) -> dict:
    meta = {
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    }
    message = {"id": 1, "jsonrpc": "2.0", "method": method, "params": {**params, "_meta": meta}}
    headers = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": method,
        "Mcp-Name": params.get("name") or params["uri"],
    }
    client.request("POST", "/mcp", json.dumps(message), headers)
    return json.loads(client.getresponse().read())["result"]


def read(client: http.client.HTTPConnection, templates: int) -> None:
    for number in range(READS):
        uri = f"db://acme/table{number * templates // READS:04}"
        result = send(client, "resources/read", {"uri": uri})
        if json.loads(result["contents"][0]["text"])["id"] != "acme":
            sys.exit(f"error: the server answered {result}")


def count(program: str, templates: int, profile: Path) -> float:
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
    flags = ["--listen", "127.0.0.1:0", "--threads", "1", "--keep-alive-ms", "600000"]
    command = [*callgrind, f"--callgrind-out-file={profile}", program, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:

        def control(action: str) -> None:
            command = ["callgrind_control", action, str(server.pid)]
            subprocess.run(command, check=True, capture_output=True, timeout=60)

        try:
            url = urlsplit(server.stdout.readline().decode().strip())
            client = http.client.HTTPConnection(url.hostname, url.port, timeout=120)
            send(client, "tools/call", {"name": "add_tables", "arguments": {"count": templates}})
            read(client, templates)
            control("--instr=on")
            read(client, templates)
            control("--dump")
        finally:
            server.kill()
    total = re.search(r"^totals: (\d+)", Path(f"{profile}.1").read_text(), re.MULTILINE)
    return int(total[1]) / READS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fixture server")
    program = parser.parse_args().program
    with tempfile.TemporaryDirectory() as folder:
        few, many = (count(program, it, Path(folder, str(it))) for it in (10, 1000))
    print(f"A read takes {few:.0f} instructions among 10 templates, and {many:.0f} among 1,000.")
    if many > few * TOLERANCE:
        sys.exit("error: that is over 5% more")


if __name__ == "__main__":
    main()
