import type { Recipe, Status } from "../../../owner/status-format.js";
import { type Child, html, keyed, set } from "./dom.js";
import { prose } from "./words.js";

export function connectView({ recipes }: Status): Child {
  return recipes.map(recipeView);
}

function recipeView({ client, steps }: Recipe, index: number): Child {
  // Browsers offer the clipboard only to pages on loopback or HTTPS.
  const copy = (): Child => isSecureContext && set({ type: "button" }, html("button.copy", "Copy"));
  const parts = steps.map(({ say, code }) => [html("p", prose(say)), html("div.snippet", html("pre", code), copy())]);
  const details = html("details", html("summary", html("h3", client)), parts);
  return keyed(client, html("article", set(index === 0 ? { name: "client", open: "" } : { name: "client" }, details)));
}

export async function copySnippet({ target }: Event): Promise<void> {
  if (!(target instanceof HTMLButtonElement)) return;
  await navigator.clipboard.writeText(target.previousElementSibling?.textContent ?? "");
  target.textContent = "Copied";
}
