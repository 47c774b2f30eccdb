const PARAMETER_CHARACTERS = 16 * 1024;

const STATUSES = {
  invalid_request: 400,
  invalid_client: 401,
  invalid_grant: 400,
  invalid_target: 400,
  invalid_redirect_uri: 400,
  invalid_client_metadata: 400,
  unsupported_grant_type: 400,
  unsupported_response_type: 400,
  access_denied: 403,
  server_error: 500,
  temporarily_unavailable: 503,
} as const;

/** A refusal in OAuth's terms. Its message is for a stranger's eyes, and repeats nothing that was sent. */
export class OAuthError extends Error {
  constructor(
    readonly code: keyof typeof STATUSES,
    description: string,
    readonly status: number = STATUSES[code],
  ) {
    super(description);
  }

  get fields(): { error: string; error_description: string } {
    return { error: this.code, error_description: this.message };
  }
}

/** A query or a form, read by RFC 6749's rules: an empty parameter is left out, and a repeated one is refused. */
export class OAuthParams {
  readonly #params: URLSearchParams;

  constructor(text: string) {
    this.#params = new URLSearchParams(text);
  }

  optional(name: string, maxLength = PARAMETER_CHARACTERS): string | undefined {
    const [value = "", ...more] = this.#params.getAll(name);
    if (more.length > 0) throw new OAuthError("invalid_request", `The parameter ${name} is repeated. Send it once.`);
    if (value.length > maxLength) {
      throw new OAuthError("invalid_request", `The parameter ${name} is longer than ${maxLength} characters.`);
    }
    return value || undefined;
  }

  /** For the one parameter that may be repeated: `resource` (RFC 8707). */
  all(name: string): string[] {
    return this.#params.getAll(name).filter(Boolean);
  }

  required(name: string): string {
    const value = this.optional(name);
    if (value === undefined) throw new OAuthError("invalid_request", `The parameter ${name} is missing.`);
    return value;
  }
}

/** A client can only narrow. Many ask for `offline_access` alone, or for scopes that they merely read about. */
export function narrowScopes(allowed: readonly string[], asked: string | undefined): readonly string[] {
  const wanted = new Set(asked?.split(" "));
  const kept = allowed.filter((scope) => scope !== "offline_access" && wanted.has(scope));
  return kept.length > 0 ? kept : allowed;
}
