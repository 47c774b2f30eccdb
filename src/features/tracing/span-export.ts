import { getStringFromEnv } from "@opentelemetry/core";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-base";
import { quote } from "../../protocol/errors.js";
import type { Log } from "../../protocol/log.js";
import { PRODUCT } from "../../protocol/product.js";

/** The SDK reads the endpoint, headers, sampler and batch sizes from `OTEL_*` itself. Nothing is registered globally. */
export function createProvider(names: readonly string[], log: Log): BasicTracerProvider | undefined {
  const exporters = names.flatMap((name) => exporterOf(name, log) ?? []);
  if (exporters.length === 0) return undefined;
  const own = resourceFromAttributes({ "service.name": PRODUCT.name, "service.version": PRODUCT.version });
  return new BasicTracerProvider({
    resource: defaultResource()
      .merge(own)
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: exporters.map((exporter) => new BatchSpanProcessor(reporting(exporter, log))),
  });
}

/** These variables are often set for a whole cluster, so one that cannot be honoured is no reason not to serve. */
function exporterOf(name: string, log: Log): SpanExporter | undefined {
  if (name === "console") return new ConsoleSpanExporter();
  const given =
    getStringFromEnv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") ?? getStringFromEnv("OTEL_EXPORTER_OTLP_PROTOCOL");
  const protocol = given?.trim().toLowerCase() ?? "http/protobuf";
  if (name === "otlp" && protocol === "http/protobuf") return new ProtobufExporter();
  if (name === "otlp" && protocol === "http/json") return new JsonExporter();
  const remedy =
    name === "otlp"
      ? "Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json, and use the collector's HTTP port, usually 4318."
      : "Set OTEL_TRACES_EXPORTER to otlp, console or none.";
  log.warn({}, `traces cannot be exported by ${quote(name === "otlp" ? protocol : name)}. ${remedy}`);
  return undefined;
}

/** The SDK would lose spans in silence. This logs once when exports begin to fail, and once when they work again. */
function reporting(exporter: SpanExporter, log: Log): SpanExporter {
  let failing = false;
  return {
    shutdown: () => exporter.shutdown(),
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const error: NodeJS.ErrnoException | undefined = result.error;
        if (error && !failing)
          log.warn(
            { cause: error.message || error.code },
            "traces are being lost. Check the collector and OTEL_EXPORTER_OTLP_ENDPOINT.",
          );
        if (!error && failing) log.info({}, "traces are exported again");
        failing = error !== undefined;
        done(result);
      }),
  };
}
