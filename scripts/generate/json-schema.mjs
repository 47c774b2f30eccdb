import * as z from "zod";
import { SCHEMA } from "../../src/app/features.ts";

export function jsonSchema() {
  const { $schema, ...generated } = z.toJSONSchema(z.strictObject(SCHEMA.file), { io: "input", target: "draft-7" });
  const { mcpServers } = generated.properties;
  const [server, remote] = mcpServers.additionalProperties.anyOf;
  server.properties = { ...remote.properties, ...server.properties };

  // An earlier release had the audit log's file in here.
  delete generated.properties.audit.additionalProperties;
  // Other programs share the file, with keys and types of their own.
  delete generated.additionalProperties;
  delete server.additionalProperties;
  delete server.required;
  server.properties.type = { description: server.properties.type.description, type: "string" };
  mcpServers.additionalProperties = { $ref: "#/definitions/server" };

  return {
    $schema,
    title: "Gatehouse configuration",
    allowComments: true,
    allowTrailingCommas: true,
    ...generated,
    definitions: { server },
  };
}
