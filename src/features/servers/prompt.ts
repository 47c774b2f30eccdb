import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { printable, SetupError } from "../../protocol/errors.js";

export function onTerminal(): boolean {
  return process.stdin.isTTY === true;
}

/** Asks for one line on the terminal. Ctrl-C and the end of the input call the command off. */
export function ask(question: string, { hidden = false } = {}): Promise<string> {
  const output = hidden ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const lines = createInterface({ input: process.stdin, output, terminal: true, historySize: 0 });
  if (hidden) process.stderr.write(printable(question));
  return new Promise<string>((resolve, reject) => {
    lines.question(printable(question), resolve);
    lines.once("close", () => reject(new SetupError("called off. Nothing was changed.")));
  }).finally(() => {
    lines.close();
    if (hidden) process.stderr.write("\n");
  });
}

/** Turns Ctrl-C during `work` into an error, so that what was begun is taken back. The process then ends. */
export async function interruptibly(work: (interrupted: Promise<never>) => Promise<void>): Promise<void> {
  let signalled = false;
  let stop = (): void => {};
  const interrupted = new Promise<never>((_resolve, reject) => {
    stop = () => {
      signalled = true;
      reject(new SetupError("interrupted."));
    };
  });
  interrupted.catch(() => {});
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
  for (const signal of signals) process.on(signal, stop);
  try {
    await work(interrupted);
  } finally {
    if (signalled) process.exit(130);
    for (const signal of signals) process.off(signal, stop);
  }
}
