import * as modernSdk from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const SDKS = {
  modern: modernSdk,
  legacy: { ClientCredentialsProvider, StreamableHTTPClientTransport, UnauthorizedError },
};
const REDIRECT_URL = "http://127.0.0.1/never-fetched";

/** What a desktop client keeps between the steps of a login. It starts knowing nothing of the issuer. */
export function desktopLogin() {
  const login = {
    redirectUrl: REDIRECT_URL,
    clientMetadata: { redirect_uris: [REDIRECT_URL], token_endpoint_auth_method: "none", application_type: "native" },
    redirectToAuthorization(url) {
      login.authorizationUrl = url;
    },
  };
  for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
    let kept;
    login[name] = () => kept;
    login[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => {
      kept = value;
    };
  }
  return login;
}
