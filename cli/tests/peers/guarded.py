"""A server on the official SDK with authorization on. Its person agrees at once."""

import secrets
import socket
import time

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

clients, codes, access, refresh, grants = {}, {}, {}, {}, []


class Provider:
    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client_info):
        clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            **params.model_dump(exclude={"state"}),
        )
        back = str(params.redirect_uri)
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return issue(client, authorization_code.scopes, "code")

    async def load_refresh_token(self, client, refresh_token):
        return refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return issue(client, scopes, "refresh")

    async def load_access_token(self, token):
        return access.get(token)


def issue(client, scopes, grant):
    grants.append(grant)
    token, again = f"dummy-access-{len(grants)}", f"dummy-refresh-{len(grants)}"
    owner = {"client_id": client.client_id, "scopes": scopes}
    access[token] = AccessToken(token=token, **owner)
    refresh[again] = RefreshToken(token=again, **owner)
    return OAuthToken(access_token=token, refresh_token=again, expires_in=3600)


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
auth = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    validate_token_resource=False,
    required_scopes=["notes"],
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("guarded", auth_server_provider=Provider(), auth=auth)


@server.tool()
def granted(end: str = "") -> str:
    """Tells how each token was granted. Then it ends the `access` tokens, or `all`."""
    for tokens in {"": [], "access": [access], "all": [access, refresh]}[end]:
        tokens.clear()
    return " ".join(grants)


print(origin, flush=True)
config = uvicorn.Config(server.streamable_http_app(), log_level="error")
uvicorn.Server(config).run([listener])
