/** What a screen acts on, shows as nothing, or shows as a plain space. */
const UNSEEN = /(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
const WHITE_SPACE = " \t\n\r";

/** Somebody else's text for the owner's eyes: a character that would not show as itself becomes its JSON escape. */
export function legible(text: string): string {
  return text.replace(UNSEEN, escaped);
}

/** The same for valid JSON, which keeps its value: every digit and every repeated key. */
export function legibleJson(text: string): string {
  return legible(compactJson(text));
}

/** Valid JSON as one line with no padding, in which what its author escaped without need is spelt out. */
export function compactJson(text: string): string {
  const pieces: string[] = [];
  let from = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (character !== '"' && !WHITE_SPACE.includes(character)) continue;
    if (at > from) pieces.push(text.slice(from, at));
    if (character === '"') {
      const start = at++;
      while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
      pieces.push(JSON.stringify(JSON.parse(text.slice(start, at + 1))));
    }
    from = at + 1;
  }
  return pieces.join("") + text.slice(from);
}

function escaped(character: string): string {
  const first = `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return character.length === 1 ? first : first + escaped(character.slice(1));
}
