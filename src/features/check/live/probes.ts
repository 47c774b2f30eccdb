import { JsonObject } from "../../../json/json-object.js";
import { Code } from "../../../protocol/error-catalogue.js";
import { messageOf } from "../../../protocol/errors.js";
import { ACKNOWLEDGED } from "../../../protocol/methods.js";
import { MODERN_VERSION } from "../../../protocol/versions.js";
import type { ProbeResult } from "../report.js";
import { checkerCall, UNKNOWN_METHOD } from "../steps.js";
import { type HttpReply, type Request, Silence } from "./deployment.js";
import type { McpClient } from "./mcp-client.js";

const UNKNOWN_VERSION = "2999-01-01";
const STREAM_PATIENCE_MS = 10_000;

interface Refusal {
  readonly name: string;
  readonly status: number;
  readonly code?: number;
  readonly headers?: Request["headers"];
  readonly edit?: (body: string) => string;
}

/** Each spoils a `server/discover`, so nothing runs even where it is let through. */
const REFUSALS: readonly Refusal[] = [
  { name: "no token", status: 401, headers: { authorization: undefined } },
  { name: "a false token", status: 401, headers: { authorization: "Bearer gatehouse-check" } },
  { name: "a foreign Origin", status: 403, headers: { origin: "https://gatehouse-check.invalid" } },
  { name: "broken JSON", status: 400, code: Code.PARSE_ERROR, edit: (body) => body.slice(0, -1) },
  { name: "a header that disagrees", status: 400, code: Code.HEADER_MISMATCH, headers: { "mcp-method": "tools/list" } },
  {
    name: "an unknown version",
    status: 400,
    code: Code.UNSUPPORTED_VERSION,
    headers: { "mcp-protocol-version": UNKNOWN_VERSION },
    edit: (body) => body.replace(MODERN_VERSION, UNKNOWN_VERSION),
  },
  {
    name: "an unknown method",
    status: 404,
    code: Code.METHOD_NOT_FOUND,
    headers: { "mcp-method": UNKNOWN_METHOD },
    edit: (body) => body.replace("server/discover", UNKNOWN_METHOD),
  },
];

export async function probeDeployment(client: McpClient): Promise<ProbeResult[]> {
  const probes: ProbeResult[] = [];
  for (const refusal of REFUSALS) {
    const { headers, body } = client.requestFor(checkerCall("server/discover"));
    const request = { headers: { ...headers, ...refusal.headers }, body: refusal.edit?.(body) ?? body };
    const fault = await client.deployment.post(request).then((answer) => faultIn(answer, refusal), messageOf);
    probes.push({ name: `refuses ${refusal.name}`, passed: !fault, detail: fault ?? spelt(refusal) });
  }
  const fault = await streamFault(client);
  const detail = fault ?? "An event came while its stream was open.";
  return [...probes, { name: "streams are not buffered", passed: !fault, detail }];
}

function faultIn({ status, message, challenge }: HttpReply, expected: Refusal): string | undefined {
  const code = Number(message?.object("error")?.get("code")) || undefined;
  if (status !== expected.status || (expected.code !== undefined && code !== expected.code))
    return `It answered ${spelt({ status, code })}, not ${spelt(expected)}.`;
  const guides = status !== 401 || challenge.includes("resource_metadata=");
  return guides ? undefined : "The 401 has no WWW-Authenticate with resource_metadata, so clients cannot find a login.";
}

function spelt({ status, code }: { status: number; code?: number | undefined }): string {
  return code === undefined ? String(status) : `${status} with ${code}`;
}

/** A subscription is acknowledged at once and then stays open, so a proxy that buffers lets nothing through. */
async function streamFault(client: McpClient): Promise<string | undefined> {
  const { deployment } = client;
  const call = checkerCall("subscriptions/listen", JsonObject.of({ notifications: { toolsListChanged: true } }));
  const patienceMs = Math.min(deployment.timeoutMs, STREAM_PATIENCE_MS);
  try {
    const { status, isStream, message } = await deployment.post(
      { ...client.requestFor(call), isLast: () => true },
      patienceMs,
    );
    if (isStream && message?.string("method") === ACKNOWLEDGED) return undefined;
    return `It answered subscriptions/listen with ${status} and no acknowledgement, so streams went untried.`;
  } catch (error) {
    if (!(error instanceof Silence)) return messageOf(error);
    return `No event came in ${patienceMs / 1000} s. Turn off buffering and compression for text/event-stream in the proxy.`;
  }
}
