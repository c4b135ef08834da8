import asyncio

import httpx2
from fastmcp import Client
from server import create_server

SAMPLES = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def test_a_call_reaches_the_api_with_the_token(monkeypatch):
    monkeypatch.setenv("TOOLKIT_NAME_TOKEN", "a-token")
    monkeypatch.setattr("server.address_of", lambda route, url: url)
    requests = []

    def api(request):
        requests.append(request)
        return httpx2.Response(200, json={})

    async def call_the_simplest_tool():
        async with Client(create_server("https://api.test/v1", httpx2.MockTransport(api))) as client:
            tool = min(await client.list_tools(), key=lambda tool: len(tool.input_schema.get("required", [])))
            types = {name: schema.get("type") for name, schema in tool.input_schema["properties"].items()}
            arguments = {name: SAMPLES.get(str(types[name]), "1") for name in tool.input_schema.get("required", [])}
            await client.call_tool(tool.name, arguments)

    asyncio.run(call_the_simplest_tool())
    [request] = requests
    assert str(request.url).startswith("https://api.test/v1/")
    assert request.headers["Authorization"] == "Bearer a-token"
