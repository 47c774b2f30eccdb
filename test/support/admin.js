import { mintOwnerToken } from "../../src/owner/admin-token.ts";
import { Secrets } from "../../src/secrets/secret.ts";
import { get, runGatehouse } from "./index.js";

export const ADMIN_FLAGS = ["--admin-port", "0"];

/** Gets an admin token as an operator would. */
export async function adminToken({ secret, home }, ...flags) {
  const { stdout, stderr, code } = await runGatehouse(["token", "--admin", ...flags], { secret, home });
  if (code !== 0) throw new Error(stderr);
  return stdout.trim();
}

/** The same with no process to start. */
export const adminTokenOf = ({ secret }, ttlMs = 3_600_000) =>
  mintOwnerToken(new Secrets(secret), "admin", ttlMs, true).token;

export async function ownerToken({ secret, home }) {
  const { stdout, stderr, code } = await runGatehouse(["token", "--owner"], { secret, home });
  if (code !== 0) throw new Error(stderr);
  return stdout.trim();
}

export const adminGet = (gateway, path, token, headers) =>
  get(gateway.adminOrigin + path, { headers: { Authorization: token && `Bearer ${token}`, ...headers } });

/** Gives the text, and `value(name, labels)`: the sum of the samples that have those labels. */
export async function scrape(gateway) {
  const { text } = await adminGet(gateway, "/metrics");
  const samples = [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
    name,
    labels: Object.fromEntries(
      [...labels.matchAll(/(\w+)=("(?:\\.|[^"\\])*")/g)].map(([, k, v]) => [k, JSON.parse(v)]),
    ),
    value: Number(value),
  }));
  const value = (name, labels = {}) => {
    const matching = samples.filter(
      (sample) =>
        sample.name === `gatehouse_${name}` && Object.entries(labels).every(([k, v]) => sample.labels[k] === v),
    );
    return matching.length > 0 ? matching.reduce((sum, sample) => sum + sample.value, 0) : undefined;
  };
  return { text, samples, value };
}
