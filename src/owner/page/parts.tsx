import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { toast } from "./api.js";
import { figure } from "./words.js";

export type Tone = "good" | "warn" | "bad" | "idle";

const ON_PHONE = matchMedia("(width < 760px)").matches;

interface PanelProps {
  readonly id: string;
  readonly title: string;
  /** It takes both columns of a large screen. */
  readonly wide?: boolean;
  /** It starts folded on a phone. */
  readonly minor?: boolean;
  readonly children: ComponentChildren;
}

export function Panel({ id, title, wide, minor, children }: PanelProps): VNode {
  return (
    <details id={id} class={wide ? "panel wide" : "panel"} open={!(minor && ON_PHONE)}>
      <summary>
        <h2>{title}</h2>
      </summary>
      <div class="card">{children}</div>
    </details>
  );
}

/** The first few rows, and a button for the rest. */
export function Rows({ rows, first, empty }: { rows: readonly VNode[]; first: number; empty: string }): VNode {
  const [most, setMost] = useState(first);
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  return (
    <>
      {rows.slice(0, most)}
      {rows.length > most && (
        <button type="button" class="more" onClick={() => setMost(4 * most)}>
          Show more ({figure(rows.length - most)} not shown)
        </button>
      )}
    </>
  );
}

export function Search({ label, onText }: { label: string; onText(text: string): void }): VNode {
  return (
    <div class="search">
      <input
        type="search"
        maxLength={500}
        aria-label={label}
        placeholder={label}
        onInput={({ currentTarget }) => onText(currentTarget.value.trim())}
      />
    </div>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** The gateway's own messages mark commands with backticks. */
export function Prose({ text = "" }: { text: string | undefined }): VNode {
  return <>{text.split("`").map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part))}</>;
}

export function Snippet({ text }: { text: string }): VNode {
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(text).then(() => toast({ text: "Copied.", tone: "good" }));
  return (
    <div class="snippet">
      <pre>{text}</pre>
      {/* Browsers offer the clipboard only to pages on loopback or HTTPS. */}
      {isSecureContext && (
        <button type="button" onClick={copy}>
          Copy
        </button>
      )}
    </div>
  );
}
