import { type Command, InvalidArgumentError, Option } from "commander";
import { limitsFrom } from "./layers.js";
import { flagOf, variableOf } from "./names.js";
import type { Schema } from "./schema.js";
import type { Description } from "./values.js";

/** The parser of a flag that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function toOption({ key, flag, repeatable, description, fallback }: Description): Option {
  const notes = [
    repeatable && "repeatable",
    flag !== true && fallback && `default: ${fallback}`,
    `env: ${variableOf(key)}`,
  ];
  const option = new Option(
    flag === true ? flagOf(key) : `${flagOf(key)} ${flag}`,
    `${description} (${notes.filter(Boolean).join("; ")})`,
  );
  if (repeatable) return option.argParser(collect);
  if (key !== "config") return option;
  return option.argParser((value: string, earlier?: string) => {
    // Letting the last one win would drop the other file's policy.
    if (earlier !== undefined) throw new InvalidArgumentError("Only one file is read. Merge the two.");
    return value;
  });
}

/** Adds a flag for each setting. With `only`, help shows just those keys, though all are accepted. */
export function addSettingFlags(command: Command, schema: Schema, only?: readonly string[]): Command {
  for (const setting of schema.flags)
    command.addOption(toOption(setting).hideHelp(only?.includes(setting.key) === false));
  return command;
}

/** The settings that stand on the command line, by file key. `loadSettings` checks them and adds the rest. */
export function givenFlags(command: Command, schema: Schema): Record<string, unknown> {
  const given: Record<string, unknown> = {};
  for (const { key, flag } of schema.flags) {
    const option = command.options.find(({ long }) => long === flagOf(key));
    if (!option || command.getOptionValueSource(option.attributeName()) !== "cli") continue;
    const value = command.getOptionValue(option.attributeName());
    // A switch and its opposite share one value, which the later of the two has set.
    if (flag === true && value === option.negate) continue;
    if (key === "limits") given[key] = limitsFrom(value);
    else given[key] = flag === true || value;
  }
  return given;
}
