"""Counts a server's user-space instructions for one small `echo`, with callgrind.

The server has one thread and 32 connections. Counting starts once they are warm.
"""

import argparse
import http.client
import json
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

CONNECTIONS = 32
WARM_ROUNDS = 5
ROUNDS = 200
TOLERANCE = 1.05


def request() -> bytes:
    meta = {
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    }
    params = {"_meta": meta, "arguments": {"text": "hello"}, "name": "echo"}
    message = {"id": 1_000_000_000, "jsonrpc": "2.0", "method": "tools/call", "params": params}
    body = json.dumps(message, separators=(",", ":"))
    head = [
        "POST /mcp HTTP/1.1",
        "Host: localhost",
        "Accept: application/json, text/event-stream",
        "Content-Type: application/json",
        "MCP-Protocol-Version: 2026-07-28",
        "Mcp-Method: tools/call",
        "Mcp-Name: echo",
        f"Content-Length: {len(body)}",
    ]
    return "\r\n".join([*head, "", body]).encode()


def call(clients: list[socket.socket], rounds: int) -> None:
    text = request()
    for _ in range(rounds):
        for client in clients:
            client.sendall(text)
        for client in clients:
            response = http.client.HTTPResponse(client)
            response.begin()
            reply = json.loads(response.read())
            if reply.get("result", {}).get("content") != [{"type": "text", "text": "hello"}]:
                sys.exit(f"error: the server answered {reply}")


def count(program: str, profile: Path) -> float:
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}"]
    flags = ["--listen", "127.0.0.1:0", "--threads", "1"]
    with subprocess.Popen([*callgrind, program, *flags], stdout=subprocess.PIPE) as server:

        def control(action: str) -> None:
            command = ["callgrind_control", action, str(server.pid)]
            subprocess.run(command, check=True, capture_output=True, timeout=60)

        try:
            url = urlsplit(server.stdout.readline().decode().strip())
            address = (url.hostname, url.port)
            clients = [socket.create_connection(address, timeout=60) for _ in range(CONNECTIONS)]
            call(clients, WARM_ROUNDS)
            control("--zero")
            call(clients, ROUNDS)
            control("--dump")
        finally:
            server.kill()
    Path(f"{profile}.1").replace(profile)
    # callgrind_annotate would charge a call that began before the count to its caller.
    profile.write_text(profile.read_text().replace("\ncalls=0 ", "\ncalls=1 "))
    total = re.search(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)
    return int(total[1]) / (CONNECTIONS * ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the demo, or a server that takes its flags")
    parser.add_argument("--budget", type=int, required=True)
    parser.add_argument("--profile", type=Path, required=True)
    options = parser.parse_args()
    instructions = count(options.program, options.profile)
    print(f"A small call takes {instructions:.0f} instructions. The budget is {options.budget}.")
    if instructions > options.budget * TOLERANCE:
        sys.exit(f"error: that is over 5% more. `callgrind_annotate {options.profile}` shows where")


if __name__ == "__main__":
    main()
