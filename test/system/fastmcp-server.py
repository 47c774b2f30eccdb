"""A FastMCP server that is its own OAuth issuer. It takes the socket to listen on and the origin that leads there."""

import sys

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from starlette.responses import JSONResponse

socket, origin = sys.argv[1:]
auth = InMemoryOAuthProvider(
    base_url=origin,
    client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["read"]),
    revocation_options=RevocationOptions(enabled=True),
    required_scopes=["read"],
)
server = FastMCP("far", auth=auth)


@server.tool
def echo(text: str) -> str:
    return text


@server.custom_route("/test/{step}", methods=["GET"])
async def control(request):
    step = request.path_params["step"]
    if step in ("expire", "revoke"):
        auth.access_tokens.clear()
    if step == "revoke":
        auth.refresh_tokens.clear()
    return JSONResponse(len(auth.refresh_tokens))


# The entry names /mcp, which Starlette then redirects.
uvicorn.run(server.http_app(path="/mcp/"), uds=socket)
