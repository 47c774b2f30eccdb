import { startAuthentication, startRegistration } from "@simplewebauthn/browser";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { ApiError, act, refresh, request } from "../../../owner/page/api.js";
import { Prose } from "../../../owner/page/parts.js";
import type { Door } from "../../../owner/page/section.js";

const DEVICES = /iPhone|iPad|Android|Mac|Windows|Linux/g;

/** That of the pairing link which opened the page, until it is used. */
let secret: string | undefined;

export default {
  here: /\/owner\/?$/.test(location.pathname),
  closed() {
    // It must not stay in the address bar, or in the history that a browser syncs.
    if (location.hash.startsWith("#pair=")) {
      secret = location.hash.slice("#pair=".length);
      history.replaceState(null, "", location.pathname);
    }
    return secret !== undefined;
  },
  headers: () => ({}),
  async prove(refusal) {
    if (refusal.reason !== "signature_required") return undefined;
    const answer = await startAuthentication({ optionsJSON: Object(refusal).options }).catch(explain);
    return { "gatehouse-signature": JSON.stringify(answer) };
  },
  View: PasskeyDoor,
  Exit: () => (
    <button type="button" class="muted" onClick={() => act("DELETE", "session", undefined, "Signed out.")}>
      Sign out
    </button>
  ),
} satisfies Door;

function PasskeyDoor(): VNode {
  const [problem, setProblem] = useState<string>();
  const [busy, setBusy] = useState(false);
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    const name = new FormData(event.currentTarget as HTMLFormElement).get("name");
    setBusy(true);
    setProblem(await (secret ? pair(String(name)) : signIn()).then(() => undefined, problemOf));
    setBusy(false);
    refresh();
  };
  return (
    <form class="card door" onSubmit={submit}>
      <h2>{secret ? "Pair this device" : "This page is for the gateway's owner"}</h2>
      {secret && (
        <>
          <p>It gets a passkey, with which you can approve calls, invite clients and end their access.</p>
          <label>
            A name for it
            <input
              name="name"
              defaultValue={navigator.userAgent.match(DEVICES)?.find((word) => word !== "Linux") ?? "Browser"}
              maxLength={60}
              required
            />
          </label>
        </>
      )}
      <button type="submit" class="primary" disabled={busy}>
        {secret ? "Pair with a passkey" : "Sign in with your passkey"}
      </button>
      <p id="refusal" class="bad" role="alert">
        <Prose text={problem} />
      </p>
    </form>
  );
}

async function pair(name: string): Promise<void> {
  const optionsJSON = await post("pairing/options", { secret, name }).catch((error: ApiError) => {
    // The link is spent. If this device spent it, it can sign in.
    if (error.reason === "passkey_refused") secret = undefined;
    throw error;
  });
  await post("pairing", { secret, name, answer: await startRegistration({ optionsJSON }).catch(explain) });
  secret = undefined;
}

async function signIn(): Promise<void> {
  await post("session", await startAuthentication({ optionsJSON: await post("session/options", {}) }).catch(explain));
}

function post(path: string, body: object): Promise<never> {
  return request(path, { method: "POST", body });
}

function explain({ name, message }: Error): never {
  throw new ApiError(name === "NotAllowedError" ? "No passkey was given, so nothing was done." : message);
}

function problemOf({ status, message }: ApiError): string {
  return status === 404 ? "No device is paired. Run `gatehouse pair` where the gateway runs." : message;
}
