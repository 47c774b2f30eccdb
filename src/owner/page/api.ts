import { useEffect, useState } from "preact/hooks";
import type { Door } from "./section.js";

const PATIENCE_MS = 15_000;
/** A tab in the background asks this many times less often. */
const HIDDEN_SLOWDOWN = 5;
// biome-ignore lint/suspicious/noControlCharactersInRegex: many servers colour their stderr.
const COLOUR_CODE = /\u001b\[[\d;]*m/g;
/** These could hide or reorder what stands beside them. */
const INVISIBLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** What the parts of the page tell each other: "refresh", and "toast" with a Toast as its detail. */
export const bus = new EventTarget();

export interface Toast {
  readonly text: string;
  readonly tone: "good" | "bad";
}

export class ApiError extends Error {
  /** `status` is 0 if the gateway did not answer. */
  constructor(
    message: string,
    readonly status = 0,
    readonly reason = "",
  ) {
    super(message);
  }
}

interface RequestOptions {
  readonly method?: string;
  readonly body?: object | undefined;
  readonly patienceMs?: number | undefined;
}

let door: Door | undefined;

export function enterBy(chosen: Door): void {
  door = chosen;
}

export function refresh(): void {
  bus.dispatchEvent(new Event("refresh"));
}

export function toast(detail: Toast): void {
  bus.dispatchEvent(new CustomEvent("toast", { detail }));
}

/** `path` is relative to the page. */
export async function request<T>(path: string, options: RequestOptions = {}, proof?: object): Promise<T> {
  const { method = "GET", body, patienceMs = PATIENCE_MS } = options;
  const headers = { ...door?.headers(), ...proof, ...(body && { "content-type": "application/json" }) };
  const init = { method, headers, body: body ? JSON.stringify(body) : null, signal: AbortSignal.timeout(patienceMs) };
  const response = await fetch(new URL(path, import.meta.url), init).catch(() => {
    throw new ApiError(
      method === "GET" ? "The gateway does not answer" : "No answer came, so this may not have been done.",
    );
  });
  if (response.status === 204) return undefined as T;
  // A proxy's own error page is not JSON.
  const answer = await response
    .text()
    .then(parse)
    .catch(() => undefined);
  if (response.ok && answer) return answer as T;
  const { reason = "", message = `The gateway's address answered with the status ${response.status}.` } =
    Object(answer);
  const more = proof ? undefined : await door?.prove?.({ ...answer, reason });
  if (more) return request(path, options, more);
  throw new ApiError(message, response.status, reason);
}

/** Asks for a change, and tells the reader what came of it. It gives undefined if the change was not made. */
export async function act<T>(
  method: string,
  path: string,
  body: object | undefined,
  done: string,
): Promise<T | undefined> {
  try {
    const result = await request<T>(path, { method, body });
    toast({ text: done, tone: "good" });
    return result;
  } catch (error) {
    toast({ text: (error as Error).message, tone: "bad" });
    return undefined;
  } finally {
    refresh();
  }
}

export interface Loaded<T> {
  /** The last answer. It stays when a later request fails. */
  readonly data?: T | undefined;
  readonly error?: ApiError;
}

interface LoadOptions extends Pick<RequestOptions, "patienceMs"> {
  /** Without it, the path is loaded again only after an error or when `version` changes. */
  readonly everyMs?: number | undefined;
  readonly version?: unknown;
}

/** Keeps the answer to a GET up to date. With no path, it asks for nothing. */
export function useLoaded<T>(path: string | false, { everyMs, version, patienceMs }: LoadOptions = {}): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  useEffect(() => {
    if (!path) return setLoaded({});
    let timer: number | undefined;
    let latest = 0;
    const load = async (): Promise<void> => {
      clearTimeout(timer);
      const turn = ++latest;
      const next: Loaded<T> = await request<T>(path, { patienceMs }).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (turn !== latest) return;
      setLoaded(({ data }) => ({ data, ...next }));
      const waitMs = everyMs ?? (next.error && PATIENCE_MS);
      if (waitMs && next.error?.status !== 401)
        timer = setTimeout(load, waitMs * (document.hidden ? HIDDEN_SLOWDOWN : 1));
    };
    void load();
    if (everyMs) bus.addEventListener("refresh", load);
    return () => {
      latest++;
      clearTimeout(timer);
      bus.removeEventListener("refresh", load);
    };
  }, [path, everyMs, version, patienceMs]);
  return loaded;
}

/** Callers and servers choose many of the texts, so all of them are made safe to show here, once. */
function parse(text: string): object {
  return JSON.parse(text, (_key, value) =>
    typeof value === "string" ? value.replace(COLOUR_CODE, "").replace(INVISIBLE, "\ufffd") : value,
  );
}
