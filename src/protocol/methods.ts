import { SKILLS_EXTENSION } from "./meta-keys.js";
import type { Era } from "./versions.js";

/** What a server offers, as capabilities and policy rules name it. */
export type Kind = "tools" | "prompts" | "resources";
export const KINDS: readonly Kind[] = ["tools", "prompts", "resources"];

export interface Listing {
  readonly method: string;
  readonly kind: Kind;
  /** The result's array, and the key that identifies each item in it. */
  readonly field: string;
  readonly idKey: string;
  /** The extension that a server must declare to have this list. */
  readonly extension?: string;
}

export const TOOLS: Listing = { method: "tools/list", kind: "tools", field: "tools", idKey: "name" };
export const PROMPTS: Listing = { method: "prompts/list", kind: "prompts", field: "prompts", idKey: "name" };
export const RESOURCES: Listing = { method: "resources/list", kind: "resources", field: "resources", idKey: "uri" };
export const TEMPLATES: Listing = {
  method: "resources/templates/list",
  kind: "resources",
  field: "resourceTemplates",
  idKey: "uriTemplate",
};
export const SKILLS: Listing = {
  method: "skills/list",
  kind: "resources",
  field: "skills",
  idKey: "uri",
  extension: SKILLS_EXTENSION,
};
export const SKILL_GET = "skills/get";
export const DIRECTORY_READ = "resources/directory/read";

export interface Method {
  /** The only era that has it. */
  readonly era?: Era;
  /** The parameter that names its target, which `Mcp-Name` mirrors. */
  readonly nameKey?: "name" | "uri" | "taskId";
  /** Clients send no `Mcp-Name` with it. One that they do send must still agree. */
  readonly unmirrored?: true;
  readonly kind?: Kind;
  readonly listing?: Listing;
  /** Its result carries `ttlMs` and `cacheScope`. */
  readonly cacheable?: true;
  /** It only lists or discovers: safe to send again, and it does not tie a worker to a caller. */
  readonly idempotent?: true;
  /** A server may put a question to the client while it runs. */
  readonly asks?: true;
}

export const METHODS: ReadonlyMap<string, Method> = new Map<string, Method>([
  ["server/discover", { era: "modern", cacheable: true, idempotent: true }],
  ...[TOOLS, PROMPTS, RESOURCES, TEMPLATES, SKILLS].map((listing): [string, Method] => [
    listing.method,
    { listing, cacheable: true, idempotent: true },
  ]),
  ["tools/call", { nameKey: "name", kind: "tools", asks: true }],
  ["prompts/get", { nameKey: "name", kind: "prompts", asks: true }],
  ["resources/read", { nameKey: "uri", kind: "resources", asks: true, cacheable: true }],
  [SKILL_GET, { nameKey: "uri", unmirrored: true, kind: "resources", cacheable: true }],
  [DIRECTORY_READ, { nameKey: "uri", unmirrored: true, kind: "resources", cacheable: true }],
  ["completion/complete", {}],
  ["subscriptions/listen", { era: "modern" }],
  ["tasks/get", { era: "modern", nameKey: "taskId" }],
  ["tasks/update", { era: "modern", nameKey: "taskId" }],
  ["tasks/cancel", { era: "modern", nameKey: "taskId" }],
  ["initialize", { era: "legacy" }],
  ["ping", { era: "legacy" }],
  ["logging/setLevel", { era: "legacy" }],
  ["resources/subscribe", { era: "legacy", nameKey: "uri", kind: "resources" }],
  ["resources/unsubscribe", { era: "legacy", nameKey: "uri" }],
]);

export const RESOURCE_UPDATED = "notifications/resources/updated";
export const PROGRESS = "notifications/progress";
export const LOG_MESSAGE = "notifications/message";
export const CANCELLED = "notifications/cancelled";
export const ACKNOWLEDGED = "notifications/subscriptions/acknowledged";

export function listChanged(kind: Kind): string {
  return `notifications/${kind}/list_changed`;
}

/** The member of a `subscriptions/listen` filter that asks for `listChanged(kind)`. */
export function listChangedFilter(kind: Kind): string {
  return `${kind}ListChanged`;
}

/** The part of such a filter that asks for these lists. */
export function listsFilter(kinds: readonly Kind[]): Record<string, true> {
  return Object.fromEntries(kinds.map((kind) => [listChangedFilter(kind), true]));
}
