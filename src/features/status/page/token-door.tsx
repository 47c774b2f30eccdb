import { refresh } from "../../../owner/page/api.js";
import { Prose } from "../../../owner/page/parts.js";
import type { Door } from "../../../owner/page/section.js";

const KEY = "gatehouse admin token";

/** Takes a token or a whole link. It is kept for this tab only. */
function keep(text: string): void {
  sessionStorage.setItem(KEY, encodeURIComponent(text.trim().replace(/^.*#token=/, "")));
}

function submit(event: SubmitEvent): void {
  event.preventDefault();
  const form = event.currentTarget as HTMLFormElement;
  keep(String(new FormData(form).get("token")));
  form.reset();
  refresh();
}

/** The way in on the admin port. */
export const tokenDoor: Door = {
  here: true,
  closed() {
    // A token must not stay in the address bar, where it could be copied or seen by accident.
    if (location.hash.startsWith("#token=")) {
      keep(location.hash);
      history.replaceState(null, "", location.pathname);
    }
    return sessionStorage.getItem(KEY) === null;
  },
  headers: () => ({ authorization: `Bearer ${sessionStorage.getItem(KEY)}` }),
  View: ({ refusal }) => (
    <form class="card door" onSubmit={submit}>
      <h2>This page needs a token</h2>
      <p>Open the link that the gateway printed when it started, or run this where it runs and paste the result:</p>
      <pre>gatehouse token --owner</pre>
      <p class="muted">
        A token from <code>--admin</code> opens it too, but only to look.
      </p>
      <input name="token" type="password" aria-label="Token" placeholder="Token" autocomplete="off" required />
      <button type="submit" class="primary">
        Open
      </button>
      <p id="refusal" class="bad" role="alert">
        <Prose text={refusal} />
      </p>
    </form>
  ),
};
