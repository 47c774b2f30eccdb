import * as z from "zod";
import { fileSchema } from "../../src/config/schema.ts";

export function jsonSchema() {
  const { $schema, ...generated } = z.toJSONSchema(fileSchema, { io: "input", target: "draft-7" });
  const { mcpServers, servers } = generated.properties;
  const [server, remote] = mcpServers.additionalProperties.anyOf;
  server.properties = { ...remote.properties, ...server.properties };

  // Other programs share the file, with keys and types of their own.
  delete generated.additionalProperties;
  delete server.additionalProperties;
  delete server.required;
  server.properties.type = { description: server.properties.type.description, type: "string" };
  mcpServers.additionalProperties = servers.additionalProperties = { $ref: "#/definitions/server" };

  return {
    $schema,
    title: "Gatehouse configuration",
    allowComments: true,
    allowTrailingCommas: true,
    ...generated,
    definitions: { server },
  };
}
