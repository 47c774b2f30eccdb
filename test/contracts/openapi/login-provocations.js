import { get } from "../../support/index.js";
import { codeFor } from "../../support/invitations.js";
import { OAuthClient, register } from "../../support/login.js";

/** Ways to get each status of the login's operations. `without` is a gateway that has no login. */
export function loginProvocations({ name, path }, gateway, without) {
  const withClient = (use) => async () => use(await OAuthClient.register(gateway));
  const submit = (fields, options) => withClient(async (client) => (await client.open()).submit(fields, options));
  const authorized = async (client) => client.authorize(await codeFor(gateway));
  return {
    "GET /.well-known/oauth-authorization-server": { 404: () => get(without.origin + path) },
    "POST /register": {
      201: () => [register(gateway), register(gateway, { token_endpoint_auth_method: "client_secret_post" })],
      default: () => register(gateway, { redirect_uris: [] }),
    },
    "GET /authorize": {
      200: withClient((client) => client.open()),
      303: async () => {
        const client = await OAuthClient.register(gateway, { redirect_uris: ["http://localhost/back"] });
        return client.open({ response_type: "token", redirect_uri: undefined });
      },
      default: withClient((client) => client.open({ client_id: "unknown" })),
    },
    "POST /authorize": {
      200: submit({ code: "wrong" }),
      303: submit({ cancel: "yes" }),
      default: submit({}, { headers: { cookie: undefined } }),
    },
    "POST /token": {
      200: withClient(async (client) => client.exchange(await authorized(client))),
      default: withClient((client) => [client.exchange("unknown"), client.exchange("x", { client_id: undefined })]),
    },
    "POST /revoke": {
      200: withClient((client) => client.post(path, { token: "unknown" })),
      default: withClient((client) => client.post(path, {})),
    },
  }[name];
}
