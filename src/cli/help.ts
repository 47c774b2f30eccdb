import { Command, type Help, type Option } from "commander";
import { flagOf } from "../config/names.js";
import type { Schema } from "../config/schema.js";
import { topicsOf } from "../config/topics.js";
import { type Feature, HELP_TOPICS } from "../host/feature.js";

const USAGE = `Usage: gatehouse [flags]                 serve the saved servers
       gatehouse [flags] -- COMMAND...   serve one command
       gatehouse SUBCOMMAND [flags]`;

/** The flags that most people need, in fewer words than `help settings` has. */
const USUAL_FLAGS: readonly (readonly [string, string])[] = [
  ["--tunnel <engine>", "be reachable through cloudflare, tailscale or ssh"],
  ["--login", "let clients sign in with a code"],
  ["--ask <which>", "hold calls for your approval: all, writes or destructive"],
  ["--config <file>", "serve this file, which may be a client's own"],
  ["--port <port>", "listen on this port, and not on 8080"],
];

const MORE = `"gatehouse help settings" lists every flag and variable.
"gatehouse help SUBCOMMAND" explains one subcommand.`;

/** The subcommands of one feature, which share a line. */
type Line = Partial<Feature["help"]> & { readonly names: readonly string[] };

/** The program's help. */
export function overview(program: Command, given: readonly Line[]): string {
  const lines = given.flatMap(({ names, topic = "Look", about }) => {
    const first = program.commands.find((command) => command.name() === names[0]);
    return first ? { term: names.join(", "), topic, about: about ?? (first.summary() || first.description()) } : [];
  });
  const width = Math.max(...lines.map(({ term }) => term.length));
  const item = (term: string, about: string): string => `  ${term.padEnd(width)}  ${about}`;
  const sections = [
    [program.description()],
    [USAGE],
    ...HELP_TOPICS.map((title) => [
      `${title}:`,
      ...lines.filter(({ topic }) => topic === title).map(({ term, about }) => item(term, about)),
    ]),
    ["Flags:", ...USUAL_FLAGS.filter(([flag]) => hasFlag(program, flag)).map(([flag, about]) => item(flag, about))],
    [MORE],
  ];
  return `${sections.map((section) => section.join("\n")).join("\n\n")}\n`;
}

/** `gatehouse help settings`: every flag by topic, and the variables that have none. */
export function settingsHelp(program: Command, { flags, variables }: Schema): Command {
  const formatHelp = (_command: Command, help: Help): string => {
    const width = help.longestOptionTermLength(program, help);
    const item = (term: string, description: string): string => help.formatItem(term, width, description, help);
    const optionOf = (key: string): Option[] => program.options.filter(({ long }) => long === flagOf(key));
    const sections = [
      ...topicsOf(flags.map(({ key }) => key)).map((topic) => [
        `${topic.title}:`,
        ...topic.keys.flatMap(optionOf).map((option) => item(help.optionTerm(option), option.description)),
      ]),
      ["Variables with no flag:", ...Object.entries(variables).map(([name, meaning]) => item(name, meaning))],
    ];
    return `${sections.map((section) => section.join("\n")).join("\n\n")}\n`;
  };
  const command = new Command("settings").description("list every flag and variable").configureHelp({ formatHelp });
  return command.action(() => command.help());
}

function hasFlag(program: Command, term: string): boolean {
  return program.options.some(({ long }) => long === term.split(" ")[0]);
}
