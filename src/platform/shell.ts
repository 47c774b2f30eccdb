// Commands that are printed for the user to paste: for PowerShell on Windows, and for a POSIX shell elsewhere.

/** PowerShell drops a bare `--`, splits a word at a comma, and splits `-a.b` at its dot. */
const PLAIN_IN_POWERSHELL = /^(?:--?\w[\w-]*|[\w./\\][\w./\\:=-]*)$/;

export function shellWord(text: string, platform = process.platform): string {
  if (platform !== "win32") return /^[\w./:-][\w./:,=-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
  // It takes typographic quotes for quotes too.
  return PLAIN_IN_POWERSHELL.test(text) ? text : `'${text.replace(/['\u2018-\u201b]/g, "$&$&")}'`;
}

export function shellCommand(words: readonly string[], platform = process.platform): string {
  const line = words.map((word) => shellWord(word, platform)).join(" ");
  // To PowerShell, a line that starts with a quote is a value.
  return platform === "win32" && line.startsWith("'") ? `& ${line}` : line;
}

/** One command, from its parts, over several lines. */
export function continuedLines(parts: readonly (string | undefined)[], platform = process.platform): string {
  return parts.filter(Boolean).join(platform === "win32" ? " `\n  " : " \\\n  ");
}
