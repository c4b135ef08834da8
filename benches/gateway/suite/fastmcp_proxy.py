"""FastMCP's proxy as a gateway, on stdio or, given $PORT, over HTTP."""

import json
import os
from pathlib import Path

import fastmcp
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy

fastmcp.settings.check_for_updates = "off"
gateway = fastmcp.FastMCP("gateway")

# One proxy for each server: a single proxy of them all restarts them on every request.
for name, entry in json.loads(Path(os.environ["SETTINGS"]).read_text())["mcpServers"].items():
    gateway.mount(create_proxy(StdioTransport(entry["command"], entry["args"])), namespace=name)

if port := os.environ.get("PORT"):
    gateway.run("http", show_banner=False, host="127.0.0.1", port=int(port), log_level="error")
else:
    gateway.run(show_banner=False)
