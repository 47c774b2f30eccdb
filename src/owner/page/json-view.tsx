import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Rows } from "./parts.js";
import { figure, plural } from "./words.js";

// Shows somebody else's JSON to an owner who must decide on it. Whatever is left out has a sign in its place.

const FIRST_ROWS = 40;
const FIRST_CHARACTERS = 1500;
const LAST_CHARACTERS = 300;
const DEEPEST_INDENT = 3;

const RTL = String.raw`[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]`;
/** What is not shown as it stands: lines with nothing on them, a wide gap, an escape, and right-to-left words. */
const SPECIAL = new RegExp(
  String.raw`(?<blank>(?:\\r)?\\n(?: {0,16}(?:\\r)?\\n){2,})|(?<gap> {17,})|\\(?<escaped>u\w{4}|.)|${RTL}(?:[ \p{M}]{0,3}${RTL})*\p{M}*`,
  "gu",
);

interface Row {
  readonly depth: number;
  /** A key with its quotes, or a place in a list. */
  readonly label: string;
  /** As it was written. A list or an object that has members has none. */
  value?: string;
}

interface JsonProps {
  /** One line of JSON with no padding, in which what would not show as itself is escaped. */
  readonly text: string;
  /** Another such text. The rows that it lacks are marked. */
  readonly against?: string | undefined;
  readonly empty: string;
}

export function JsonView({ text, against, empty }: JsonProps): VNode {
  const rows = useMemo(() => {
    const others = against && new Set(rowsOf(against).map((row) => JSON.stringify(row)));
    return rowsOf(text).map((row) => rowView(row, !!others && !others.has(JSON.stringify(row))));
  }, [text, against]);
  return (
    <dl class="json">
      <Rows rows={rows} first={FIRST_ROWS} empty={empty} />
    </dl>
  );
}

function rowView({ depth, label, value }: Row, differs: boolean): VNode {
  return (
    <div class={differs ? "differs" : ""} data-depth={Math.min(depth, DEEPEST_INDENT)}>
      <dt>
        <Value text={label} />
      </dt>
      {value !== undefined && (
        <dd class={value.startsWith('"') ? "string" : "literal"}>
          <Value text={value} />
        </dd>
      )}
    </div>
  );
}

/** Parsing the text would round numbers and drop a repeated key. */
function rowsOf(text: string): Row[] {
  const rows: Row[] = [];
  /** For each list or object that is open, how many members it has had. */
  const counts: number[] = [];
  let key: string | undefined;
  for (let at = 0; at < text.length; ) {
    const token = text.slice(at, endOfToken(text, at));
    at += token.length;
    if (token === "," || token === ":") continue;
    if (token === "}" || token === "]") {
      const last = rows.at(-1);
      if (counts.pop() === 0 && last) last.value = token === "}" ? "{}" : "[]";
    } else if (text[at] === ":") {
      key = token;
    } else {
      const opens = token === "{" || token === "[";
      const place = counts.pop();
      if (place !== undefined) counts.push(place + 1);
      const row = { depth: counts.length - 1, label: key ?? `#${(place ?? 0) + 1}` };
      if (place !== undefined || !opens) rows.push(opens ? row : { ...row, value: token });
      if (opens) counts.push(0);
      key = undefined;
    }
  }
  return rows;
}

function endOfToken(text: string, start: number): number {
  let at = start + 1;
  if (text[start] === '"') {
    while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
    return at + 1;
  }
  if (!"{}[],:".includes(text.charAt(start))) while (at < text.length && !",]}".includes(text.charAt(at))) at++;
  return at;
}

/** A long text shows its start and its end, with a button between them. */
function Value({ text }: { text: string }): VNode {
  const [most, setMost] = useState(FIRST_CHARACTERS);
  const body = text.startsWith('"') ? text.slice(1, -1) : text;
  if (body.length <= most + 2 * LAST_CHARACTERS) return <>{piecesOf(body)}</>;
  const [from, to] = [cutNear(body, most), cutNear(body, body.length - LAST_CHARACTERS)];
  return (
    <>
      {piecesOf(body.slice(0, from))}
      <button type="button" class="more" onClick={() => setMost(8 * most)}>
        Show more ({figure(to - from)} characters not shown)
      </button>
      {piecesOf(body.slice(to))}
    </>
  );
}

/** The first place from `wanted` on that is not within an escape. */
function cutNear(body: string, wanted: number): number {
  let at = 0;
  while (at < wanted) at += body[at] !== "\\" ? 1 : body[at + 1] === "u" ? 6 : 2;
  return at;
}

function piecesOf(body: string): ComponentChildren[] {
  const pieces: ComponentChildren[] = [];
  let from = 0;
  for (const match of body.matchAll(SPECIAL)) {
    pieces.push(body.slice(from, match.index), specialView(match));
    from = match.index + match[0].length;
  }
  return [...pieces, body.slice(from)];
}

function specialView({ 0: text, groups: { blank, gap, escaped } = {} }: RegExpExecArray): ComponentChildren {
  if (blank) return [<mark>{plural(blank.split("n").length - 1, "line break")}</mark>, "\n"];
  if (gap) return <mark>{plural(gap.length, "space")}</mark>;
  if (escaped === "n") return [<span class="newline" />, "\n"];
  if (escaped) return '"\\'.includes(escaped) ? escaped : <mark>{text}</mark>;
  // Isolated, so that the words read from the right and nothing around them changes its place.
  return <bdi dir="rtl">{text}</bdi>;
}
