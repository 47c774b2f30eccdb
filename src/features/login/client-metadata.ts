import * as z from "zod";
import { parseObject } from "../../json/parse-object.js";
import { OAuthError } from "./oauth.js";
import { isSafeRedirectUri } from "./redirect-uri.js";

const NAME_CHARACTERS = 80;

export interface Client {
  readonly id: string;
  /** The client's own word, on one line. */
  readonly name: string;
  readonly redirectUris: readonly string[];
  /** The host of its metadata document. Nobody vouches for a registered client. */
  readonly publisher?: string | undefined;
  readonly secretHash?: string | undefined;
}

// Real clients list grants and features that the login lacks, so every other member is ignored.
const metadataSchema = z.object({
  client_id: z.string().nullish(),
  client_name: z.string().nullish().transform(plainName),
  redirect_uris: z.array(z.string().refine(isSafeRedirectUri)).min(1),
  token_endpoint_auth_method: z.string().nullish(),
  token_endpoint_auth_methods_supported: z.array(z.string()).nullish(),
});

/** Reads RFC 7591's client metadata, from a registration or a document. */
export function readClientMetadata(text: string): z.output<typeof metadataSchema> {
  const { data, error } = metadataSchema.safeParse(parseObject(text));
  if (data) return data;
  const member = error.issues[0]?.path[0];
  if (member === "redirect_uris") {
    throw new OAuthError(
      "invalid_redirect_uri",
      "The client's redirect_uris must list HTTPS URLs, HTTP URLs on loopback or URIs of its own scheme, with no fragment.",
    );
  }
  const problem = member === undefined ? "metadata is not a JSON object" : `${String(member)} has the wrong type`;
  throw new OAuthError("invalid_client_metadata", `The client's ${problem}.`);
}

function plainName(name: string | null | undefined): string {
  const line = (name ?? "").replace(/[\p{C}\s]+/gu, " ").trim();
  return [...line].slice(0, NAME_CHARACTERS).join("") || "Unnamed client";
}
