import { readFileSync } from "node:fs";
import type { FastifyInstance } from "fastify";
import type { Authenticator } from "../auth/tokens/authenticator.js";
import { resourceMetadata } from "../auth/tokens/challenge.js";
import { GatewayError } from "../protocol/errors.js";
import { type Endpoints, METADATA_PATH } from "./endpoints.js";
import { JSON_TYPE } from "./request-headers.js";

const OPENAPI_FILE = new URL("../../openapi/openapi.json", import.meta.url);

export interface DocumentOptions {
  readonly endpoints: Endpoints;
  readonly authenticator: Authenticator | undefined;
}

/** What anybody may read: each endpoint's resource metadata, and the OpenAPI file. */
export async function documents(app: FastifyInstance, { endpoints, authenticator }: DocumentOptions): Promise<void> {
  for (const route of [METADATA_PATH, `${METADATA_PATH}/*`])
    app.get<{ Params: { "*"?: string } }>(route, ({ params, headers }, reply) => {
      if (!authenticator)
        throw new GatewayError("route_unknown", "This gateway needs no token, so it has no resource metadata.");
      const { url, scopes } = endpoints.spelledAs(endpoints.findByPath(`/${params["*"] ?? ""}`), headers.host);
      const metadata = resourceMetadata({ resourceUrl: url, issuers: authenticator.issuerNames, scopes });
      // As bytes, the type stays without a charset.
      reply.type(JSON_TYPE).send(Buffer.from(JSON.stringify(metadata)));
    });

  // Anybody may ask for it and never read the reply, so all replies share one copy.
  let openApi: Buffer | undefined;
  app.get("/openapi.json", (_request, reply) => {
    openApi ??= readFileSync(OPENAPI_FILE);
    reply.type(JSON_TYPE).send(openApi);
  });
}
