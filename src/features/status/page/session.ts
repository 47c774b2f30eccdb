import { html, replace } from "./dom.js";
import { prose } from "./words.js";

const KEY = "gatehouse admin token";
const PATIENCE_MS = 15_000;

/** The gateway answered with an error. */
export class RequestFailure extends Error {}

/** It will not give anything for this page's token. */
export class Refusal extends RequestFailure {}

export function hasToken(): boolean {
  return sessionStorage.getItem(KEY) !== null;
}

/** Takes a token or a whole link. It is kept for this tab only. */
export function keepToken(text: string): void {
  sessionStorage.setItem(KEY, encodeURIComponent(text.trim().replace(/^.*#token=/, "")));
}

/** Moves a token out of the address bar, where it could be copied or seen by accident. */
export function takeTokenFromLink(): void {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

export function isOwnToken(id: string): boolean {
  return sessionStorage.getItem(KEY)?.startsWith(`owner_${id}_`) === true;
}

export async function load<T>(path: string, patienceMs = PATIENCE_MS): Promise<T> {
  return (await send(path, { signal: AbortSignal.timeout(patienceMs) })).json();
}

/** Asks for a change. If it is not made, `report` says why. */
export async function act(report: Element, method: string, path: string, body?: object): Promise<void> {
  replace(report);
  try {
    await send(path, { method, body: body ? JSON.stringify(body) : null, signal: AbortSignal.timeout(PATIENCE_MS) });
  } catch (error) {
    const silence = "The gateway did not answer, so this may not have been done.";
    replace(report, html("span", prose(error instanceof RequestFailure ? error.message : silence)));
  }
}

async function send(path: string, request: RequestInit): Promise<Response> {
  const token = sessionStorage.getItem(KEY);
  const headers = { authorization: `Bearer ${token}`, ...(request.body && { "content-type": "application/json" }) };
  const response = await fetch(path, { ...request, headers });
  if (response.ok) return response;
  const { message = `It answered with the status ${response.status}.` } = await response.json();
  if (response.status !== 401) throw new RequestFailure(message);
  if (sessionStorage.getItem(KEY) === token) sessionStorage.removeItem(KEY);
  throw new Refusal(message);
}
