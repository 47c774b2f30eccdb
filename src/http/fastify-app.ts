import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { Server as TlsServer } from "node:tls";
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import type { Settings } from "../config/settings.js";
import { BYTES } from "../json/json-text.js";
import { responseText } from "../protocol/envelope.js";
import { GatewayError, messageOf, SetupError } from "../protocol/errors.js";
import { errorReply } from "../protocol/reply.js";
import type { Certificate } from "./certificate.js";
import { RESPONSES } from "./connections.js";

const SERVER_NAME_CHARACTERS = 1000;
/** Room for a long token beside a session id and mirrored parameters. */
const HEADER_BYTES = 64 * 1024;
/** The most that Fastify's parsers read. Anybody may send such a body, with no token. */
const FORM_BYTES = 64 * 1024;
const BACKLOG = 4096;
const NO_ROUTE = "/-";

export interface AppOptions extends Pick<Settings, "limits"> {
  readonly certificate?: Certificate | undefined;
  /** Every route is served under this path too. It has no final slash. */
  readonly basePath?: string;
}

/** A Fastify with the gateway's limits on sockets and bodies. It does not log. */
export function createApp({ certificate, limits, basePath }: AppOptions): FastifyInstance {
  // Node looks for late headers on a timer that never stops, so it runs no more often than the timeout needs.
  const sockets = { maxHeaderSize: HEADER_BYTES, connectionsCheckingInterval: Math.ceil(limits.uploadTimeoutMs / 2) };
  const app: FastifyInstance = Fastify({
    ...(certificate
      ? { https: { ...sockets, cert: certificate.pair.cert, key: certificate.pair.key } }
      : { http: sockets }),
    keepAliveTimeout: limits.keepAliveMs,
    ...(basePath && { rewriteUrl: (request: IncomingMessage) => routedUrl(app, request, basePath) }),
    bodyLimit: FORM_BYTES,
    schemaController: { compilersFactory: { buildValidator: noSchemas, buildSerializer: noSchemas } },
    return503OnClosing: false,
    forceCloseConnections: true,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: SERVER_NAME_CHARACTERS },
    // A URL that the router cannot read is not found like any other. Fastify's own answer would repeat it.
    frameworkErrors: (_error: unknown, { raw }: FastifyRequest, reply: FastifyReply) =>
      app.routing(Object.assign(raw, { url: NO_ROUTE }), reply.raw),
    clientErrorHandler: refuseMalformed,
  } as object) as FastifyInstance;
  certificate?.serveOn(app.server as unknown as TlsServer);
  app.server.headersTimeout = limits.uploadTimeoutMs;
  // Node drops headers past a count without a word, and a proxy in front may have judged those. Their size is bounded.
  app.server.maxHeadersCount = 0;
  return app;
}

/** The base path may itself look like a route, as `/mcp` does, so it is taken off only where a route remains. */
function routedUrl(app: FastifyInstance, { method = "", url = "" }: IncomingMessage, basePath: string): string {
  const rest = url.slice(basePath.length);
  return url.startsWith(`${basePath}/`) && app.findRoute({ method, url: rest }) ? rest : url;
}

/** Fastify's own compilers take long to load, and the bundle leaves them out. */
function noSchemas(): never {
  throw new Error("A route cannot have a JSON schema. Check its input with zod.");
}

/** Gives the port. */
export async function listen(app: FastifyInstance, host: string, port: number, flag: string): Promise<number> {
  try {
    await app.listen({ host: host === "localhost" ? "127.0.0.1" : host, port, backlog: BACKLOG });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EADDRINUSE")
      throw new SetupError(`port ${port} on ${host} is in use. Stop what is using it, or choose another with ${flag}.`);
    throw new SetupError(
      `cannot listen on ${host}, port ${port} (${code ?? messageOf(error)}). Check the address, and ${flag}.`,
      { cause: error },
    );
  }
  return (app.server.address() as AddressInfo).port;
}

/** For bytes that never became a request. */
function refuseMalformed(cause: NodeJS.ErrnoException, socket: Socket): void {
  const error =
    cause.code === "ERR_HTTP_REQUEST_TIMEOUT"
      ? new GatewayError("upload_timeout", "The headers took too long to arrive.")
      : cause.code === "HPE_HEADER_OVERFLOW"
        ? new GatewayError("headers_too_large", `The headers are larger than ${HEADER_BYTES} bytes.`)
        : new GatewayError("http_invalid", "The request is not well-formed HTTP.");
  const body = responseText(undefined, errorReply(error));
  const head = `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\nconnection: close`;
  // In the middle of a response, these bytes would corrupt it.
  if (socket.writable && !RESPONSES.get(socket)?.headersSent) socket.write(`${head}\r\n\r\n${body}`, BYTES);
  socket.destroy();
}
