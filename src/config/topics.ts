/** What a reader wants to do. `--help` and the reference page are both grouped by these. */
export interface Topic {
  readonly title: string;
  /** Settings that have a flag, by key. */
  readonly keys: readonly string[];
}

const GUIDES: readonly Topic[] = [
  {
    title: "Share my servers with a hosted agent",
    keys: ["config", "env", "remoteServers", "tunnel", "publicUrl", "login", "compress", "noCompress", "disclosure"],
  },
  {
    title: "Keep them safe",
    keys: [
      ...["ask", "notify", "adminPort", "sandbox", "pinTools", "isolation"],
      ...["validateArguments", "allowRoots", "auditFile", "limits"],
    ],
  },
  {
    title: "Run replicas for a team",
    keys: [
      ...["host", "port", "tlsCert", "tlsKey", "allowHost", "trustProxy", "issuer", "audience", "scopes"],
      ...["workers", "advertiseUrl", "redisUrl", "drainDelay", "adminHost"],
    ],
  },
];

/** The topics of these keys, in order. The last has all that no other names. */
export function topicsOf(all: readonly string[]): Topic[] {
  const guides = GUIDES.map(({ title, keys }) => ({ title, keys: keys.filter((key) => all.includes(key)) }));
  const rest = all.filter((key) => !guides.some(({ keys }) => keys.includes(key)));
  return [...guides, { title: "Everything else", keys: rest }];
}
