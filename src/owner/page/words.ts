const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const CLOCK = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
const SPANS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
] as const;

export function figure(value: number): string {
  return (value < 10 ? SMALL : WHOLE).format(value);
}

export function plural(value: number, noun: string): string {
  return `${figure(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function timeSpan(ms: number): string {
  const [unit, size] = SPANS.find(([, size]) => ms >= 2 * size) ?? (ms >= 1000 ? ["s", 1000] : ["ms", 1]);
  return `${figure(ms / size)} ${unit}`;
}

export function ago(time: number, now: number): string {
  return now - time < 2000 ? "just now" : `${timeSpan(Math.floor((now - time) / 1000) * 1000)} ago`;
}

export function clock(time: number | string): string {
  return CLOCK.format(new Date(time));
}

export function day(time: string): string {
  return DAY.format(Date.parse(time));
}

export function listed(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}
