import {
  type Attributes,
  type Context,
  defaultTextMapGetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  type TracerProvider,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { JsonObject } from "../../json/json-object.js";
import { decodeString, encode } from "../../json/json-text.js";
import { loggedName, phasesOf } from "../../log/request-log.js";
import type { Call, Observer } from "../../protocol/call.js";
import { Code } from "../../protocol/error-catalogue.js";
import { METHODS } from "../../protocol/methods.js";
import { PRODUCT } from "../../protocol/product.js";
import type { RequestRecord } from "../../protocol/request-record.js";

const ID_CHARACTERS = 128;
/** The conventions hold these against the caller, and not against the span. */
const CALLERS_MISTAKES: ReadonlySet<number> = new Set([
  Code.PARSE_ERROR,
  Code.INVALID_REQUEST,
  Code.METHOD_NOT_FOUND,
  Code.INVALID_PARAMS,
  Code.LEGACY_RESOURCE_NOT_FOUND,
]);
const NAME_ATTRIBUTES = { tools: "gen_ai.tool.name", prompts: "gen_ai.prompt.name", resources: "mcp.resource.uri" };

/** MCP fixes the format of the context in `_meta`, so no other propagator applies. */
const W3C = new W3CTraceContextPropagator();

/** One span for each call, by OpenTelemetry's semantic conventions for MCP. It holds no argument or result. */
export class Spans implements Observer {
  readonly #tracer: Tracer;
  readonly #open = new WeakMap<RequestRecord, Span>();

  constructor(provider: TracerProvider = trace.getTracerProvider()) {
    this.#tracer = provider.getTracer(PRODUCT.name, PRODUCT.version);
  }

  started(call: Call): void {
    const span = this.#open.get(call.record) ?? this.#begin(call.record, call.meta);
    this.#open.set(call.record, span);
    call.record.traceId = span.spanContext().traceId;
    let meta = call.meta.without("traceparent").without("tracestate");
    W3C.inject(trace.setSpan(ROOT_CONTEXT, span), undefined, {
      set: (_carrier, key, value) => {
        meta = meta.with(key, encode(value));
      },
    });
    call.meta = meta;
  }

  finished(record: RequestRecord): void {
    // A request that was refused at the door never started. Metadata and notifications are not calls.
    const span = this.#open.get(record) ?? (record.error && this.#begin(record, JsonObject.EMPTY));
    if (!span) return;
    if (span.isRecording()) describe(span, record);
    span.end();
  }

  /** The context in `_meta` is the parent. That of the HTTP request is linked, or stands in for it. */
  #begin(record: RequestRecord, meta: JsonObject): Span {
    const inMeta = contextOf({ traceparent: meta.string("traceparent"), tracestate: meta.string("tracestate") });
    const inHeaders = contextOf({ traceparent: record.traceparent, tracestate: record.tracestate });
    const link = inMeta && inHeaders && trace.getSpanContext(inHeaders);
    const method = knownMethod(record);
    const options = {
      kind: SpanKind.SERVER,
      startTime: Date.now() - (performance.now() - record.startedAt),
      attributes: { "mcp.method.name": method },
      links: link ? [{ context: link }] : [],
    };
    return this.#tracer.startSpan(method, options, inMeta ?? inHeaders ?? ROOT_CONTEXT);
  }
}

function contextOf(carrier: Record<string, string | undefined>): Context | undefined {
  const context = W3C.extract(ROOT_CONTEXT, carrier, defaultTextMapGetter);
  return trace.getSpanContext(context) && context;
}

function knownMethod({ method = "" }: RequestRecord): string {
  return METHODS.has(method) ? method : "_OTHER";
}

function describe(span: Span, record: RequestRecord): void {
  const { outcome, code, error } = record;
  const method = knownMethod(record);
  const kind = METHODS.get(method)?.kind;
  const name = loggedName(record);
  span.setAttributes(attributesOf(record));
  if (kind) span.setAttributes({ [NAME_ATTRIBUTES[kind]]: name });

  const mistaken = code !== undefined && CALLERS_MISTAKES.has(code);
  // Backends index span names, so a URI or a name that the caller may have made up stays out.
  if (name && kind && kind !== "resources" && !mistaken && outcome !== "refused") span.updateName(`${method} ${name}`);
  const errorType = outcome === "tool_error" ? outcome : code?.toString();
  if (errorType === undefined || mistaken || outcome === "cancelled") return;
  span.setAttribute("error.type", errorType).setStatus({ code: SpanStatusCode.ERROR, message: error?.message });
}

function attributesOf(record: RequestRecord): Attributes {
  const { id, outcome } = record;
  const phases = phasesOf(record);
  return {
    // A short copy, since a slice would keep the whole request in memory until the span is exported.
    "jsonrpc.request.id": id && structuredClone((decodeString(id) ?? id).slice(0, ID_CHARACTERS)),
    "mcp.protocol.version": record.version,
    "gen_ai.operation.name": record.method === "tools/call" ? "execute_tool" : undefined,
    "rpc.response.status_code": outcome === "cancelled" ? undefined : record.code?.toString(),
    "client.address": record.address,
    "network.transport": "tcp",
    "network.protocol.name": "http",
    "gatehouse.request.id": record.requestId,
    "gatehouse.server": record.server,
    "gatehouse.worker": record.worker,
    "gatehouse.outcome": outcome,
    "gatehouse.reason": record.reason,
    "gatehouse.approval.id": record.approvalId,
    "gatehouse.time.approval_ms": phases?.approvalMs,
    "gatehouse.time.queue_ms": phases?.queueMs,
    "gatehouse.time.start_ms": phases?.startMs,
    "gatehouse.time.tool_ms": phases?.toolMs,
  };
}
