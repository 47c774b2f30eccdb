import { printable } from "../../protocol/errors.js";
import { CAUSES } from "./compare/causes.js";
import type { CheckReport, CheckVerdict, Offer, TargetReport, Trial, Warning } from "./report.js";

type Row = readonly string[];

const SHOWN_TOOLS = 40;
const SHOWN_SUBJECTS = 5;
const SHOWN_DIFFERENCES = 3;
const SHOWN_VARIATIONS = 4;
const CELL_CHARACTERS = 40;
const NARROWEST_TEXT = 30;

const VERDICTS: Record<CheckVerdict, string> = {
  stateless: "no state found in what was tried",
  inconclusive: "no state found in its processes, but the check cannot call it stateless",
  failed: "the check could not be finished",
  stateful: "state found",
};

/** Every cell goes through `printable`, so that no server's text can steer the terminal or begin a line. */
export function asTable({ targets, verdict }: CheckReport, width: number | undefined): string {
  const blocks = targets.flatMap((target) =>
    sectionsOf(target)
      .filter(([, rows]) => rows.length > 0)
      .map(([title, rows]) => [printable(title), ...layOut(rows, width || 120)].join("\n")),
  );
  return `${blocks.join("\n\n")}\n\nResult: ${VERDICTS[verdict]}.\n`;
}

function sectionsOf(target: TargetReport): [title: string, rows: Row[]][] {
  const { name, probes = [], replicas = [], warnings, trials, advice } = target;
  const untried = trials.length > 0 && !trials.some(({ kind }) => kind === "call");
  const adviceRows = advice && [
    ["workers", String(advice.workers)],
    ["isolation", advice.isolation],
    ...advice.reasons.map((reason, index) => [index === 0 ? "why" : "", reason]),
  ];
  return [
    [`Server ${name}`, factsOf(target)],
    ["Deployment", probes.map((probe) => [probe.passed ? "ok" : "WARNING", probe.name, probe.detail])],
    [
      "Replicas that answered",
      replicas.map(({ id, answers, workers }) => [
        id,
        `${counted(answers, "answer")}, ${counted(workers.length, "worker")}`,
      ]),
    ],
    ["Warnings", warnings.map(warningRow)],
    [
      "Statelessness",
      [...trials.flatMap(trialRows), ...(untried ? [["untried", "tools", "Name them with --call NAME[=JSON]."]] : [])],
    ],
    ["Advice", adviceRows ?? []],
  ];
}

function factsOf({ serverInfo, dialect, protocolVersion, startMs, offer, error, stderr = [] }: TargetReport): Row[] {
  return [
    serverInfo && ["server", `${serverInfo.name ?? "unnamed"} ${serverInfo.version ?? ""}`],
    dialect && ["dialect", `${dialect} (${protocolVersion})`],
    startMs !== undefined && ["start-up", `${startMs} ms`],
    ...(offer ? offerRows(offer) : []),
    error !== undefined && ["FAILED", error],
    ...stderr.map((line, index) => [index === 0 ? "stderr" : "", line]),
  ].filter((row) => Array.isArray(row));
}

function offerRows({ tools, prompts, resources, resourceTemplates, context }: Offer): Row[] {
  const counts = { tool: tools.length, prompt: prompts, resource: resources, template: resourceTemplates };
  const offered = Object.entries(counts).map(([noun, count]) => counted(count, noun));
  return [
    ["offers", offered.join(", ")],
    ["tools", firstOf(tools, SHOWN_TOOLS) || "none"],
    ["context", `about ${counted(context.estimatedTokens, "token")} (${counted(context.bytes, "byte")})`],
  ];
}

function warningRow({ rule, message, subjects }: Warning): Row {
  return [rule, subjects.length > 0 ? `${message} (${firstOf(subjects, SHOWN_SUBJECTS)})` : message];
}

function trialRows({ kind, name, result, detail, differences }: Trial): Row[] {
  const shown = result === "varies" ? SHOWN_VARIATIONS : undefined;
  return [
    [
      result === "state" || result === "failed" ? result.toUpperCase() : result,
      kind === "call" || kind === "question" ? `${kind} ${name}` : name,
      detail,
    ],
    ...differences
      // Beside state, a clock is of no interest.
      .filter(({ cause }) => CAUSES[cause].result === result)
      .slice(0, SHOWN_DIFFERENCES)
      .map(({ path, cause, values }) => ["", "", `${path} (${cause}): ${values.slice(0, shown).join(", ")}`]),
  ];
}

/** Aligns all columns but the last, which wraps. */
function layOut(given: readonly Row[], width: number): string[] {
  const rows = given.map((row) => row.map((cell) => printable(cell).replace(/[\u2028\u2029]/g, " ")));
  const widthOf = (column: number): number =>
    Math.min(CELL_CHARACTERS, Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const widths = (rows[0] ?? []).slice(0, -1).map((_, column) => widthOf(column));
  const indent = widths.reduce((sum, each) => sum + each + 2, 2);
  const piece = new RegExp(`\\S.{0,${Math.max(NARROWEST_TEXT, width - indent) - 1}}(?=\\s|$)|\\S+`, "g");
  return rows.flatMap((row) => {
    const head = `  ${widths.map((each, column) => `${row[column]?.padEnd(each)}  `).join("")}`;
    const lines = row.at(-1)?.match(piece) ?? [""];
    return lines.map((line, index) => ((index === 0 ? head : " ".repeat(indent)) + line).trimEnd());
  });
}

function firstOf(names: readonly string[], count: number): string {
  return names.slice(0, count).join(", ") + (names.length > count ? `, and ${names.length - count} more` : "");
}

function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
