"""A tool for each operation in openapi.json."""

import base64
import json
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
from fastmcp import FastMCP
from fastmcp.server.providers.openapi import OpenAPITool
from fastmcp.utilities.openapi import HTTPRoute
from mcp.types import ToolAnnotations

DESCRIPTION = json.loads(Path(__file__).with_name("openapi.json").read_bytes())
# The variable that holds each API key, where a request carries it, and under which name.
API_KEYS: dict[str, tuple[str, str]] = {}


def authenticate(request: httpx2.Request) -> httpx2.Request:
    """Adds whichever credentials are set."""
    if user := os.environ.get("TOOLKIT_NAME_USERNAME"):
        pair = f"{user}:{os.environ.get('TOOLKIT_NAME_PASSWORD', '')}"
        request.headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    if token := os.environ.get("TOOLKIT_NAME_TOKEN"):
        request.headers["Authorization"] = f"Bearer {token}"
    for variable, (place, name) in API_KEYS.items():
        key = os.environ.get(variable)
        if key and place == "query":
            request.url = request.url.copy_set_param(name, key)
        elif key and place == "cookie":
            request.headers["Cookie"] = "; ".join([*request.headers.get_list("Cookie"), f"{name}={key}"])
        elif key:
            request.headers[name] = key
    return request


def first_address(holder: dict[str, Any]) -> str:
    """The first address under the `servers` of the description, a path or an operation, if there is one."""
    server = (holder.get("servers") or [{}])[0]
    address: str = server.get("url", "")
    for name, variable in server.get("variables", {}).items():
        address = address.replace(f"{{{name}}}", str(variable["default"]))
    return address


def address_of(route: HTTPRoute, url: str) -> str:
    """Where an operation is sent, given that the API's main address is `url`."""
    path = DESCRIPTION["paths"][route.path]
    own = first_address(path.get(route.method.lower(), {})) or first_address(path)
    main = first_address(DESCRIPTION)
    if not own or own == main:
        return url
    # What is on the same server as the main address moves with it, as to a staging server.
    if urlsplit(own).netloc == urlsplit(main).netloc:
        own = urlsplit(own).path or "/"
    return urljoin(url, own)


def create_server(url: str, transport: httpx2.AsyncBaseTransport | None = None) -> FastMCP:
    @cache
    def client_for(address: str) -> httpx2.AsyncClient:
        # No proxy can reach this machine's own addresses.
        is_local = urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1")
        return httpx2.AsyncClient(
            base_url=address, auth=authenticate, timeout=60, transport=transport, trust_env=not is_local
        )

    def adjust(route: HTTPRoute, component: object) -> None:
        if isinstance(component, OpenAPITool):
            component.annotations = ToolAnnotations(read_only_hint=route.method in ("GET", "HEAD"))
            # FastMCP reads no `servers` under a path or an operation, and has no setting for a tool's client.
            component._client = client_for(address_of(route, url))

    # Many APIs answer a little differently than they say, which should not fail a call.
    return FastMCP.from_openapi(
        DESCRIPTION, client_for(url), "toolkit-name", mcp_component_fn=adjust, validate_output=False
    )


if __name__ == "__main__":
    url = os.environ.get("TOOLKIT_NAME_URL", "")
    if not url.startswith(("http://", "https://")):
        sys.exit(f"Set TOOLKIT_NAME_URL to the API's address, in {Path(__file__).resolve().with_name('.env')}")
    create_server(url).run(show_banner=False)
