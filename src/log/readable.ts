import { printable } from "../protocol/errors.js";

/** Such as 2026-08-01 09:30:00, in this machine's time zone. */
export function localTime(time: string | number): string {
  const date = new Date(time);
  const day = [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => String(part).padStart(2, "0"));
  return `${day.join("-")} ${date.toTimeString().slice(0, 8)}`;
}

/** A line of the log for a person. Values stay quoted, and no control character gets through to steer the terminal. */
export function readableLine(
  { time, level, msg, ...fields }: Readonly<Record<string, unknown>>,
  dated = false,
): string {
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const when = localTime(Number(time)).slice(dated ? 0 : -8);
  return `${printable(`${when} ${String(level).padEnd(5)} ${msg}${details.join("")}`)}\n`;
}
