// What Linux tells about a process, through /proc.
import { readdirSync, readFileSync } from "node:fs";

if (process.platform !== "linux") throw new Error("The benchmarks read /proc, so they need Linux.");

const TICKS_PER_SECOND = 100;

/** Empty when the process has gone. */
function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return "";
    throw error;
  }
}

function stat(pid) {
  const text = read(pid, "stat");
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return { parent: Number(fields[1]), ticks: Number(fields[11]) + Number(fields[12]) };
}

const statusBytes = (pid, name) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(read(pid, "status"))?.[1]) * 1024;
const allPids = () => readdirSync("/proc").map(Number).filter(Number.isInteger);

export const cpuSeconds = (pid) => stat(pid).ticks / TICKS_PER_SECOND;
export const residentBytes = (pid) => statusBytes(pid, "VmRSS");
export const peakResidentBytes = (pid) => statusBytes(pid, "VmHWM");
export const descriptorCount = (pid) => readdirSync(`/proc/${pid}/fd`).length;
export const childrenOf = (parent) => allPids().filter((pid) => stat(pid).parent === parent);
export const descendantsOf = (parent) => childrenOf(parent).flatMap((pid) => [pid, ...descendantsOf(pid)]);
export const pidsWithArgument = (word) => allPids().filter((pid) => read(pid, "cmdline").split("\0").includes(word));

/** How often a process's threads have been put on a core, and for how long in all. */
export function scheduling(pid) {
  const threads = readdirSync(`/proc/${pid}/task`).map((id) => read(pid, `task/${id}/schedstat`).split(" "));
  const sum = (field) => threads.reduce((total, fields) => total + Number(fields[field] ?? 0), 0);
  return { cpuMs: sum(0) / 1e6, runs: sum(2) };
}
