export type Glob = (text: string) => boolean;

/** `*` stands for any run of characters, and all else for itself. The text is read once, from left to right. */
export function compileGlob(pattern: string): Glob {
  const [head = "", ...middle] = pattern.split("*");
  const tail = middle.pop();
  if (tail === undefined) return (text) => text === pattern;
  // The usual patterns, `a*` and `*a*`, are one call each.
  if (tail === "" && middle.length === 0) return (text) => text.startsWith(head);
  const [only = ""] = middle;
  if (tail === "" && head === "" && middle.length === 1) return (text) => text.includes(only);
  return (text) => {
    if (!text.startsWith(head) || !text.endsWith(tail)) return false;
    let at = head.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return at <= text.length - tail.length;
  };
}
