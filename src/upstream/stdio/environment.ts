import type { ServerSettings } from "../../config/settings.js";

export type Environment = Readonly<Record<string, string>>;

/** What programs need in order to start. Anything else may be somebody's secret. */
const INHERITED = new RegExp(
  `^(?:${[
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ",
    "LANG|LANGUAGE|LC_[A-Z]+",
    "TMPDIR|TMP|TEMP",
    // How each runtime and package manager gets through a company's proxy, and whom it trusts there.
    "(?:HTTPS?|FTP|ALL|NO|GRPC|NO_GRPC|PIP|CARGO_HTTP|YARN_HTTPS?|GLOBAL_AGENT_(?:HTTPS?|NO))_PROXY",
    "NODE_USE_(?:ENV_PROXY|SYSTEM_CA)|NODE_EXTRA_CA_CERTS|NPM_CONFIG_(?:(?:HTTPS?[_-]|NO_?)?PROXY|CAFILE|CA)",
    "(?:NIX_)?SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL|AWS)_CA_BUNDLE|PIP_CERT|UV_(?:NATIVE_TLS|SYSTEM_CERTS)",
    "HTTPLIB2_CA_CERTS|DENO_(?:CERT|TLS_CA_STORE)|YARN_(?:CAFILE|CA_FILE_PATH|HTTPS_CA_FILE_PATH)",
    "GIT_SSL_CA(?:INFO|PATH)|CARGO_HTTP_CAINFO|GRPC_DEFAULT_SSL_ROOTS_FILE_PATH|BUNDLE_SSL_CA_CERT",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "XDG_[A-Z_]+|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|__CF_USER_TEXT_ENCODING",
    "(?:LOCAL)?APPDATA|USERPROFILE|USERNAME|USERDOMAIN|HOMEDRIVE|HOMEPATH|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT",
    "PROGRAMDATA|(?:COMMON)?PROGRAMFILES(?:\\(X86\\))?|PROCESSOR_ARCHITECTURE|NUMBER_OF_PROCESSORS|OS",
  ].join("|")})$`,
  "i",
);

export function workerEnvironment(own: Environment, unset: readonly string[] = []): Environment {
  // On Windows, Path and PATH are one variable, and of two spellings Node would keep whichever sorts first.
  const fold = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);
  const overridden = new Set([...Object.keys(own), ...unset].map(fold));
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name) && !overridden.has(fold(name)));
  return { ...(Object.fromEntries(inherited) as Environment), ...own };
}

/** Whether a server's variables hold something of the caller's. */
export function dependsOnCaller(spec: ServerSettings): boolean {
  return Object.values(spec.env).some((parts) => parts.some((part) => typeof part !== "string"));
}
