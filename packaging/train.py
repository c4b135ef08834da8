"""Uses a kitbag binary as agents do, so that the compiler learns which of its code runs most.

Usage: train.py KITBAG [CALLS], where CALLS is how many each long session makes.
With --server ERA instead, it is the toolkit that answers those calls.
"""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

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
# A session of this many calls trains little but a host's start and its end.
FEW_CALLS = 8


@dataclass
class Host:
    """The way to start a host."""

    command: list[str]
    folder: Path
    env: dict[str, str]

    def start(self, *flags: str, **streams: Any) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([*self.command, "serve", *flags], cwd=self.folder, env=self.env, **streams)

    def run(self, *args: str) -> bytes:
        return subprocess.check_output([*self.command, *args], cwd=self.folder, env=self.env)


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


def requests(era: str, calls: int) -> Iterator[Json]:
    """Mostly small calls, to toolkits of both eras, with a list or a large result now and then."""
    for number in range(1, calls + 1):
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


def converse(writer: IO[bytes], reader: IO[bytes], era: str, calls: int, in_flight: int) -> None:
    answers = (line for line in reader if b'"method":' not in line[:40])

    def send(lines: list[bytes]) -> None:
        writer.write(b"".join(lines))
        writer.flush()
        for _ in lines:
            check(next(answers))

    if era == LEGACY:
        send([encode({"id": 0, "method": "initialize", "params": INITIALIZE})])
        writer.write(encode({"method": "notifications/initialized"}))
    lines = [encode(request) for request in requests(era, calls)]
    for start in range(0, calls, in_flight):
        send(lines[start : start + in_flight])


def over_pipes(host: Host, era: str, calls: int, *flags: str, in_flight: int = 1) -> None:
    with host.start(*flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        converse(process.stdin, process.stdout, era, calls, in_flight)


def over_sockets(host: Host, era: str, calls: int) -> None:
    """Clients that run on Node give their servers sockets as standard streams."""
    our_input, its_input = socket.socketpair()
    our_output, its_output = socket.socketpair()
    with host.start(stdin=its_input, stdout=its_output):
        its_input.close()
        its_output.close()
        with our_input, our_output, our_input.makefile("wb") as writer, our_output.makefile("rb") as reader:
            converse(writer, reader, era, calls, in_flight=1)


def over_http(host: Host, era: str, calls: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = host.start(f"--http={port}", stderr=subprocess.DEVNULL)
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
        while connection.sock is None and process.poll() is None:
            try:
                connection.connect()
            except ConnectionRefusedError:
                time.sleep(0.05)
        if era == LEGACY:
            response = post({"id": 0, "method": "initialize", "params": INITIALIZE})
            headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        for request in requests(era, calls):
            post(request)
    finally:
        connection.close()
        process.terminate()
        process.wait()


def entry(era: str) -> Json:
    return {"command": sys.executable, "args": ["-S", str(Path(__file__).resolve()), "--server", era]}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def with_one_file(kitbag: str, home: Path, env: dict[str, str]) -> Host:
    """Returns a host as a server runs it, with `--config`."""
    settings = home / "server/settings.json"
    write(settings, json.dumps({"mcpServers": {"legacy": entry(LEGACY), "modern": entry(MODERN)}}))
    return Host([kitbag, "--config", str(settings)], settings.parent, env)


def in_a_project(kitbag: str, home: Path, env: dict[str, str]) -> Host:
    """Returns a host as an agent starts it, in a trusted repository with a secret and a toolkit's folder."""
    project = home / "project"
    harness = project / ".ciri"
    legacy = {**entry(LEGACY), "env": {"API_TOKEN": "${API_TOKEN}"}}
    write(harness / "settings.json", json.dumps({"toolkits": {"legacy": legacy}}))
    write(harness / ".env", "API_TOKEN=a-token-that-no-result-holds\n")
    write(harness / ".gitignore", ".env\n")
    write(harness / "toolkits/modern/toolkit.json", json.dumps(entry(MODERN)))
    core = {f"core{number}": entry(LEGACY) for number in range(3)}
    write(home / ".local/share/ciri/settings.json", json.dumps({"toolkits": core}))
    if shutil.which("git"):
        git = ["git", "-c", "user.name=Training", "-c", "user.email=training@example.com"]
        for args in [["init"], ["add", "."], ["commit", "--message", "Add toolkits"]]:
            subprocess.run([*git, *args], cwd=project, env=env, check=True, capture_output=True)
    host = Host([kitbag], project, env)
    host.run("trust", "--yes")
    return host


def warn_unless_isolated(host: Host) -> None:
    toolkits = json.loads(host.run("status", "--json"))["toolkits"]
    if sys.platform == "linux" and any(toolkit["isolation"] != "full" for toolkit in toolkits):
        print("warning: isolation is not trained, since this machine lacks it; see `kitbag doctor`", file=sys.stderr)


def wait_for_guards(home: Path) -> None:
    """On Linux a guard outlives its host by a moment, and writes its counts only as it ends."""
    deadline = time.monotonic() + 10
    for program in Path("/proc").glob("[0-9]*/exe"):
        with suppress(OSError):
            while program.readlink() == home / "kitbag" and time.monotonic() < deadline:
                time.sleep(0.05)


def train(binary: str, calls: int) -> None:
    # The system's temporary folder is too long for a socket's path on macOS.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        home = Path(scratch).resolve()
        # The copy tells this run's processes from any others.
        kitbag = str(shutil.copy(binary, home / "kitbag"))
        (home / "run").mkdir(mode=0o700)
        env = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home / "run"), "PATH": os.environ["PATH"]}
        server = with_one_file(kitbag, home, env)
        project = in_a_project(kitbag, home, env)
        warn_unless_isolated(project)
        for era in [LEGACY, MODERN]:
            over_pipes(server, era, calls)
            over_pipes(server, era, calls, in_flight=32)
            over_http(server, era, calls)
            over_sockets(project, era, calls)
            over_http(project, era, FEW_CALLS)
            try:
                over_pipes(project, era, calls // 4 + FEW_CALLS, "--shared")
            finally:
                project.run("stop")
            over_pipes(project, era, FEW_CALLS, "--mode=auto")
        wait_for_guards(home)


if __name__ == "__main__":
    if sys.argv[1] == "--server":
        serve(sys.argv[2])
    else:
        train(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else CALLS)
