"""Signs in to the gateway with the client named first, makes each call, and prints the outcomes as JSON."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlparse

client_name, url, *tools = sys.argv[1:]


class Memory:
    tokens = client_info = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client_info

    async def set_client_info(self, client_info):
        self.client_info = client_info


async def show(authorization_url):
    print(authorization_url, file=sys.stderr, flush=True)


async def read_callback():
    """The test plays the owner, and writes the address that the browser ended on."""
    query = parse_qs(urlparse(await asyncio.to_thread(input)).query)
    return query["code"][0], query["state"][0]


@asynccontextmanager
async def sdk():
    import httpx
    from mcp import ClientSession
    from mcp.client.auth import OAuthClientProvider
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.auth import OAuthClientMetadata

    metadata = OAuthClientMetadata(client_name="Python SDK", redirect_uris=["http://localhost:3030/callback"])
    auth = OAuthClientProvider(url, metadata, Memory(), show, read_callback)
    async with streamable_http_client(url, http_client=httpx.AsyncClient(auth=auth)) as (read, write, _):
        async with ClientSession(read, write) as session:
            await session.initialize()
            yield session


def fastmcp():
    import webbrowser

    from fastmcp import Client
    from fastmcp.client.auth import OAuth

    class TestsOAuth(OAuth):
        async def callback_handler(self):
            return await read_callback()

    webbrowser.open = lambda authorization_url: print(authorization_url, file=sys.stderr, flush=True)
    return Client(url, auth=TestsOAuth(url))


async def main():
    outcomes = []
    async with {"sdk": sdk, "fastmcp": fastmcp}[client_name]() as client:
        for tool in tools:
            try:
                outcomes.append((await client.call_tool(tool, {"text": "hello"})).content[0].text)
            except Exception as error:
                outcomes.append(f"{type(error).__name__}: {error}")
    print(json.dumps(outcomes))


asyncio.run(main())
