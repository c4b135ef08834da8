"""Prints the median microseconds of a call to each of several servers on stdio, which take turns."""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

TEXT = "the quick brown fox"
TURNS_A_ROUND = 25
CALLS_A_TURN = 200


class Server:
    """One running server, with the times of the calls that it has answered."""

    def __init__(self, command: list[str], tool: str) -> None:
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.tool = tool
        self.last_id = 0
        self.times: list[float] = []
        client = {"name": "bench", "version": "1"}
        self.request(
            "initialize",
            {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client},
        )

    def request(self, method: str, params: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        self.last_id += 1
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]

    def take_turn(self) -> None:
        for _ in range(CALLS_A_TURN):
            began = time.perf_counter()
            result = self.request("tools/call", {"name": self.tool, "arguments": {"text": TEXT}})
            self.times.append((time.perf_counter() - began) * 1e6)
            assert result["content"][0]["text"] == TEXT, result


def main() -> None:
    servers = [Server(**subject) for subject in json.loads(sys.argv[1])]
    for _ in range(int(sys.argv[2]) * TURNS_A_ROUND):
        for server in servers:
            server.take_turn()
    for server in servers:
        server.process.communicate()
    print(json.dumps([statistics.median(server.times) for server in servers]))


main()
