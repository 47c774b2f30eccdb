// What the fixture server returns. The load generator holds each reply to the same bytes.

export const PROGRESS_EVENTS = 10;
export const LARGE_TEXT_BYTES = 1_000_000;

function repeatUntil(bytes, makeItem) {
  const items = [];
  for (let size = 0; size < bytes; ) {
    const item = makeItem(items.length);
    items.push(item);
    size += Buffer.byteLength(JSON.stringify(item));
  }
  return items;
}

/** Text as a file tool returns it: line breaks and quotes to escape, and now and then a character beyond ASCII. */
export function documentText(bytes) {
  const line = (n) =>
    n % 8 === 0
      ? `Section ${n} of the survey, headed "Findings", was revised at the café on the corner.`
      : `Line ${n} describes the state of the north wall, its gate, and the repairs that it needs.`;
  return repeatUntil(bytes, line).join("\n");
}

export const LINKS = 10_000;
export const WANTED_LINES = ["ERROR: the gate is stuck", "ERROR: the key is lost", "ERROR: the moat is dry"];

/** 5 MB of text, with the wanted lines far apart in it. */
export function buildLog() {
  return WANTED_LINES.flatMap((line) => [documentText(1_250_000), line])
    .concat(documentText(1_250_000))
    .join("\n");
}

const VERBS = ["list", "create", "update", "delete", "find", "export", "compare", "archive", "share", "restore"];
const NOUNS = ["invoice", "ticket", "branch", "contact", "meeting", "diagram", "playlist", "sensor", "order", "page"];

/** A tool that is only ever listed, with a description and a schema of a usual size. */
export function fillerTool(index) {
  const verb = VERBS[index % VERBS.length];
  const noun = NOUNS[Math.floor(index / VERBS.length) % NOUNS.length];
  return {
    name: `${verb}_${noun}_${index}`,
    description: `Use this to ${verb} each ${noun} that matches a filter. It reports what changed and what was skipped.`,
    inputSchema: {
      type: "object",
      properties: {
        filter: { type: "string", description: `Words that the ${noun} must contain.` },
        limit: { type: "integer", minimum: 1, description: "The most items to act on." },
        order: { type: "string", enum: ["newest", "oldest"] },
      },
      required: ["filter"],
    },
  };
}
