import type { Feature } from "../../host/feature.js";

/** Where `@opentelemetry/api` keeps what a program has registered. Looking there spares loading the package. */
const REGISTERED = Symbol.for("opentelemetry.js.api.1");

/** Uses the program's own tracer provider, or else one that `OTEL_*` asks for. With neither, it loads nothing. */
export const tracing: Feature = {
  async start({ log }) {
    const hosted = (globalThis as Record<symbol, { trace?: unknown } | undefined>)[REGISTERED]?.trace !== undefined;
    const exporters = hosted ? [] : wantedExporters(process.env);
    if (!hosted && exporters.length === 0) return {};
    const { Spans } = await import("./spans.js");
    if (hosted) return { observer: new Spans() };
    const provider = (await import("./span-export.js")).createProvider(exporters, log);
    // An export that fails has been logged already.
    return provider ? { observer: new Spans(provider), close: () => provider.shutdown().catch(() => {}) } : {};
  },
};

function wantedExporters(env: NodeJS.ProcessEnv): string[] {
  if (env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return [];
  const endpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT?.trim() || env.OTEL_EXPORTER_OTLP_ENDPOINT?.trim();
  const names = (env.OTEL_TRACES_EXPORTER?.trim() || (endpoint ? "otlp" : "none")).toLowerCase().split(/\s*,\s*/);
  return names.includes("none") ? [] : [...new Set(names)];
}
