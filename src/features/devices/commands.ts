import type { Command } from "commander";
import { renderUnicodeCompact } from "uqr";
import { type OwnerFlags, ownerCommand, runningGateway } from "../../owner/terminal.js";
import type { DeviceActions } from "./start.js";

/** White on black, whatever the terminal's own colours are. A phone may not read a code that is inverted. */
const [COLOURS, RESET] = ["\u001b[97;40m", "\u001b[0m"];

export function pairCommand(): Command {
  return ownerCommand("pair")
    .description("print a link with which one phone or browser gets a passkey for the owner's page")
    .action(async (flags: OwnerFlags) => {
      const { link, minutes, temporary } = await (await runningGateway<DeviceActions>(flags)).ask("pair");
      const local = new URL(link).hostname === "localhost";
      if (process.stdout.isTTY) process.stdout.write(`${qrCode(link)}\n\n`);
      process.stdout.write(`${link}\n`);
      const notes = [
        `Open it on the device within ${minutes} minutes. It works once, and whoever opens it can approve calls.`,
        local && "The gateway has no public URL, so only a browser on this machine can. For a phone, use --tunnel.",
        temporary &&
          "A quick tunnel gets a new name at its next start, and loses the pairing then. A named tunnel or Tailscale keeps it.",
      ];
      process.stderr.write(`\n${notes.filter(Boolean).join("\n")}\n`);
    });
}

function qrCode(text: string): string {
  const lines = renderUnicodeCompact(text, { border: 3 }).split("\n");
  return lines.map((line) => COLOURS + line + RESET).join("\n");
}
