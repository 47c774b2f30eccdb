/** The keys of `_meta` that the gateway reads or writes. */
export const Meta = {
  VERSION: "io.modelcontextprotocol/protocolVersion",
  CLIENT_INFO: "io.modelcontextprotocol/clientInfo",
  CAPABILITIES: "io.modelcontextprotocol/clientCapabilities",
  LOG_LEVEL: "io.modelcontextprotocol/logLevel",
  SERVER_INFO: "io.modelcontextprotocol/serverInfo",
  SUBSCRIPTION_ID: "io.modelcontextprotocol/subscriptionId",
  PROGRESS_TOKEN: "progressToken",
  CALLER: "gatehouse/caller",
  REASON: "gatehouse/reason",
  RESTARTED: "gatehouse/restarted",
  UNAVAILABLE: "gatehouse/unavailable",
} as const;

/** These differ for every request, and change no answer. */
export const TRACE_KEYS: ReadonlySet<string> = new Set(["traceparent", "tracestate", "baggage"]);

export const TASKS_EXTENSION = "io.modelcontextprotocol/tasks";
export const SKILLS_EXTENSION = "io.modelcontextprotocol/skills";
export const APPS_EXTENSION = "io.modelcontextprotocol/ui";
