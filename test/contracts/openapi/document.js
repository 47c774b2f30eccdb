// Holds a real reply to what the OpenAPI document says of its operation.
import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { projectPath } from "../../support/index.js";

export const document = JSON.parse(readFileSync(projectPath("openapi/openapi.json"), "utf8"));

const HTTP_METHODS = ["get", "post", "put", "patch", "delete", "options"];
const FRAMING = ["connection", "content-length", "content-type", "date", "keep-alive", "transfer-encoding"];

const ajv = new Ajv2020({ strict: false, allErrors: true }).addSchema({ components: document.components }, "document");
const validators = new Map();

export const resolve = (item) =>
  item.$ref
    ? item.$ref
        .split("/")
        .slice(1)
        .reduce((at, key) => at[key], document)
    : item;

export const operations = Object.entries(document.paths).flatMap(([path, item]) =>
  HTTP_METHODS.filter((method) => item[method]).map((method) => ({
    ...item[method],
    name: `${method.toUpperCase()} ${path}`,
    method: method.toUpperCase(),
    path,
    onAdminPort: "servers" in item,
  })),
);

export function schemaProblems(schema, value, what) {
  const text = JSON.stringify(schema).replaceAll('"#/components/', '"document#/components/');
  if (!validators.has(text)) validators.set(text, ajv.compile(JSON.parse(text)));
  const validate = validators.get(text);
  return validate(value) ? [] : [`${what} ${JSON.stringify(value)}: ${ajv.errorsText(validate.errors)}`];
}

/** Which of the operation's responses describes this status. */
export const responseKey = ({ responses }, status) => (status in responses ? String(status) : "default");

export function replyProblems(operation, reply) {
  const response = resolve(operation.responses[responseKey(operation, reply.status)]);
  return [...headerProblems(response, reply.headers), ...bodyProblems(response, reply)];
}

function headerProblems({ headers = {} }, sent) {
  const documented = new Map(Object.entries(headers).map(([name, header]) => [name.toLowerCase(), resolve(header)]));
  const undocumented = Object.keys(sent).filter((name) => !documented.has(name) && !FRAMING.includes(name));
  return [
    ...undocumented.map((name) => `the header ${name} is not documented`),
    ...[...documented].flatMap(([name, { required, schema }]) => {
      if (name in sent) return schemaProblems(schema, sent[name], name);
      return required ? [`the header ${name} is missing`] : [];
    }),
  ];
}

function bodyProblems({ content }, { headers, text, json, isStream, messages }) {
  if (!content) return text === "" ? [] : ["there is a body, and none is documented"];
  const type = headers["content-type"]?.split(";")[0];
  const media = content[type];
  if (!media) return [`the type ${type} is not documented`];
  if (isStream) return schemaProblems(media.schema, messages.all({}), "the stream");
  return schemaProblems(media.schema, type === "application/json" ? json : text, "the body");
}
