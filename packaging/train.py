"""Uses a kitbag binary as agents do, so that the compiler learns which of its code runs most.

Usage: train.py KITBAG. With --server ERA instead, it is the toolkit that answers those calls.
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

LEGACY, MODERN = "2025-11-25", "2026-07-28"
INFO = {"name": "training", "version": "1.0.0"}
INITIALIZE = {"protocolVersion": LEGACY, "capabilities": {"roots": {}}, "clientInfo": INFO}
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": INFO,
}
ROWS = [{"id": n, "name": f'row "{n}"', "score": n / 8, "tags": ["a", "é"]} for n in range(500)]
TOOLS = 20
CALLS = 8000


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"


def serve(era: str) -> None:
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    tools = [{"name": f"t{n}", "description": "Echoes.", "inputSchema": schema} for n in range(TOOLS)]
    handshake = "initialize" if era == LEGACY else "server/discover"
    about = {"protocolVersion": era, "supportedVersions": [era], "serverInfo": INFO}
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        result: Json | None = None
        if method == handshake:
            result = {"capabilities": {"tools": {}}, **about}
        elif method == "tools/list":
            result = {"tools": tools}
        elif method == "tools/call":
            result = {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
            if "rows" in params["arguments"]:
                result["structuredContent"] = {"rows": ROWS}
        if result and era == MODERN:
            result["resultType"] = "complete"
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        if "id" in request:
            os.write(1, encode({"id": request["id"], **reply}))


def requests(era: str) -> Iterator[Json]:
    """Mostly small calls, to toolkits of both eras, with a list or a large result now and then."""
    for number in range(1, CALLS + 1):
        meta: Json = dict(MODERN_META) if era == MODERN else {}
        if number % 3 == 0:
            meta["progressToken"] = number
        arguments: Json = {"text": "a few words, " * (1 + number % 4) + "\n" * (number % 5 == 0)}
        if number % 200 == 0:
            arguments["rows"] = True
        name = f"{'modern' if number % 4 == 0 else 'legacy'}__t{number % TOOLS}"
        is_list = number % 500 == 1
        params: Json = {} if is_list else {"name": name, "arguments": arguments}
        if meta:
            params["_meta"] = meta
        yield {"id": number, "method": "tools/list" if is_list else "tools/call", "params": params}


def check(answer: bytes) -> None:
    result = json.loads(answer).get("result")
    if not result or result.get("isError"):
        sys.exit(f"error: a call of the training failed: {answer[:500]!r}")


def over_stdio(command: list[str], env: dict[str, str], era: str, in_flight: int) -> None:
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdin and host.stdout
        answers = (line for line in host.stdout if b'"method":' not in line[:40])
        if era == LEGACY:
            host.stdin.write(encode({"id": 0, "method": "initialize", "params": INITIALIZE}))
            host.stdin.flush()
            check(next(answers))
            host.stdin.write(encode({"method": "notifications/initialized"}))
        lines = [encode(request) for request in requests(era)]
        for start in range(0, CALLS, in_flight):
            burst = lines[start : start + in_flight]
            host.stdin.write(b"".join(burst))
            host.stdin.flush()
            for _ in burst:
                check(next(answers))


def over_http(command: list[str], env: dict[str, str], era: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    host = subprocess.Popen([*command, f"--http={port}"], env=env, stderr=subprocess.DEVNULL)
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": era,
    }

    def post(request: Json) -> http.client.HTTPResponse:
        names = {"Mcp-Method": request["method"], "Mcp-Name": request["params"].get("name")}
        mirrored = {key: name for key, name in names.items() if name and era == MODERN}
        connection.request("POST", "/mcp", encode(request), headers | mirrored)
        response = connection.getresponse()
        check(response.read())
        return response

    try:
        while connection.sock is None and host.poll() is None:
            try:
                connection.connect()
            except ConnectionRefusedError:
                time.sleep(0.05)
        if era == LEGACY:
            response = post({"id": 0, "method": "initialize", "params": INITIALIZE})
            headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        for request in requests(era):
            post(request)
    finally:
        connection.close()
        host.terminate()
        host.wait()


def train(kitbag: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        servers = {
            name: {"command": sys.executable, "args": [__file__, "--server", era]}
            for name, era in [("legacy", LEGACY), ("modern", MODERN)]
        }
        settings = Path(home, "settings.json")
        settings.write_text(json.dumps({"mcpServers": servers}))
        command = [kitbag, "serve", "--config", str(settings)]
        env = {"HOME": home, "XDG_RUNTIME_DIR": home, "PATH": os.environ["PATH"]}
        for era in [LEGACY, MODERN]:
            over_stdio(command, env, era, in_flight=1)
            over_stdio(command, env, era, in_flight=32)
            over_http(command, env, era)


if __name__ == "__main__":
    if sys.argv[1] == "--server":
        serve(sys.argv[2])
    else:
        train(sys.argv[1])
