import { DEFAULT_PORT, readAllowedHost, readBaseUrl, readListenHost, readOrigin, readProxyRange } from "./addresses.js";
import { readRedisUrl } from "./redis-url.js";
import { choice, count, duration, oneOrMore, setting, text, textAs, toggle } from "./values.js";

const listenHost = textAs(
  readListenHost,
  "Write an address or a host name with no port, such as 127.0.0.1, :: or 0.0.0.0.",
);
export const hostNames = oneOrMore(
  textAs(readAllowedHost, "Write one host name, such as gw.example.com, with no scheme, path or wildcard."),
).optional();
const baseUrl = textAs(readBaseUrl, "Write an http:// or https:// URL with no user, password, query or fragment.");

/** Top-level settings: where and how clients are served. */
export const listener = {
  host: setting(listenHost.prefault("127.0.0.1"), "The address to listen on.", { flag: "<address>" }),
  port: setting(count(0, 65535).prefault(DEFAULT_PORT), "The port to listen on; 0 takes any free one.", {
    flag: "<port>",
  }),
  publicUrl: setting(
    baseUrl.optional(),
    "The base URL that clients use. With /mcp added, it is the token audience. Required beyond loopback.",
    { flag: "<url>", otherwise: "http://127.0.0.1:<port>" },
  ),
  compress: setting(toggle.optional(), "Compress lists with gzip, for clients that ask for it.", {
    flag: true,
    otherwise: "false; true with a tunnel",
  }),
  noCompress: setting(toggle.prefault(false), "Compress nothing, even with a tunnel.", { flag: true }),
  tlsCert: setting(text.optional(), "Serve HTTPS with this PEM certificate chain.", { flag: "<file>" }),
  tlsKey: setting(text.optional(), "The certificate's PEM private key.", { flag: "<file>" }),
  allowHost: setting(hostNames, "Accept this name in the Host header too.", { flag: "<name>", repeatable: true }),
  allowOrigin: setting(
    oneOrMore(
      textAs(readOrigin, "Write one origin, such as https://app.example.com, with no path or wildcard."),
    ).optional(),
    "Let web pages from this origin call the gateway.",
    { flag: "<origin>", repeatable: true },
  ),
  trustProxy: setting(
    oneOrMore(textAs(readProxyRange, "Write one IP address or CIDR range, such as 10.0.0.5 or 10.0.0.0/8.")).optional(),
    "Take the caller's address from X-Forwarded-For when this proxy sends it.",
    { flag: "<range>", repeatable: true },
  ),
  refusals: setting(
    choice("status", "in-band").optional(),
    "With in-band, a legacy client gets a 403, 429 or 503 as a JSON-RPC error with status 200.",
    { flag: "<mode>", otherwise: "in-band for the Python SDK, and status for others" },
  ),
  jsonReplies: setting(toggle.prefault(false), "Answer calls with JSON, even if the client accepts a stream.", {
    flag: true,
  }),
  modernOnly: setting(toggle.prefault(false), "Refuse clients of revisions before 2026-07-28.", { flag: true }),
};

/** Top-level settings: replicas, and the admin port. */
export const deployment = {
  advertiseUrl: setting(baseUrl.optional(), "Where other replicas reach this one. Needs GATEHOUSE_SECRET.", {
    flag: "<url>",
  }),
  redisUrl: setting(
    textAs(
      readRedisUrl,
      "Write a redis:// or rediss:// URL, or redis+sentinel://HOST:PORT,HOST:PORT/NAME, with any special character in its password percent-encoded.",
    ).optional(),
    "Share the ledger, change notifications and requestsPerMinute between replicas through this Redis or Valkey.",
    { flag: "<url>" },
  ),
  drainDelay: setting(duration("0").prefault("0s"), "How long new calls are still served after SIGTERM.", {
    flag: "<time>",
  }),

  adminPort: setting(count(0, 65535).optional(), "Serve metrics and the owner's page on this port.", {
    flag: "<port>",
  }),
  adminHost: setting(listenHost.prefault("127.0.0.1"), "The address of the admin port.", { flag: "<address>" }),
};
