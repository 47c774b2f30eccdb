import * as z from "zod";
import { isRecord } from "../../json/parse-object.js";
import type { Diagnostics } from "../diagnostics.js";
import type { Located, Path } from "../located.js";
import { clientSpelling } from "../names.js";
import { oneOrMore, text, toggle } from "../values.js";

// What the files of MCP clients forbid. Each restriction is honoured, or else its server is not served.

/** Top-level lists of servers, of Gemini CLI and Claude Code. */
const ALLOW_LISTS: readonly Path[] = [["mcp", "allowed"], ["allowMCPServers"], ["allowedMcpServers"]];
const DENY_LISTS: readonly Path[] = [
  ["mcp", "excluded"],
  ["excludeMCPServers"],
  ["deniedMcpServers"],
  ["disabledMcpServers"],
  ["disabledMcpjsonServers"],
];
/** Top-level lists of tools to hide, on any server. */
const TOOL_LISTS: readonly Path[] = [["tools", "exclude"], ["excludeTools"], ["disabledTools"]];
/** The same in Goose's `permission.yaml`. */
const GOOSE_LISTS: readonly Path[] = [
  ["user", "never_allow"],
  ["user", "ask_before"],
];

/** The top-level keys that are read here. */
export const RESTRICTING_KEYS: readonly unknown[] = [
  ...[...ALLOW_LISTS, ...DENY_LISTS, ...TOOL_LISTS].map(([key]) => key),
  ...["permission", "permissions", "admin", "agent", "projects"],
];

const INCLUDING = /^((enabled?|allow(ed)?|available|included?|only)[_-]?tools|tools([_-]?(allow|white)list)?)$/i;
const EXCLUDING =
  /^((disabled?|disallowed|deny|denied|excluded?|blocked|hidden)[_-]?tools|tools[_-]?(deny|block|black)list)$/i;
/** Keys of an entry that restrict it in a way that has no counterpart here. */
const OTHER_RESTRICTION =
  /^(tools?[_-]?(filter|policy|permissions?|configuration)|permissions?|experimental_environment|(disabled|blocked)[_-]?(prompts|resources))$/i;

const OWN_LISTS = ["includeTools", "excludeTools"];
const CODEX_APPROVAL = "default_tools_approval_mode";
const NO_COUNTERPART =
  'Gatehouse cannot honour this restriction. Put "includeTools", "excludeTools" or a policy in its place';

const NAMES = oneOrMore(
  z.union([
    z.string(),
    z.object({ name: z.string() }).transform(({ name }) => name),
    z.object({ serverName: z.string() }).transform(({ serverName }) => serverName),
  ]),
);

function codexAsks({ value = "auto" }: Located): boolean {
  return value !== "auto" && value !== "approve";
}

/** The patterns over a tool's own name that `pattern` stands for, where a client puts `prefix` before that name. */
function afterPrefix(pattern: string, prefix: string): string[] {
  const open = (rest: string): string[] => (rest.startsWith("*") ? [rest, ...open(rest.slice(1))] : [rest]);
  let rests = [pattern];
  for (const character of prefix) {
    const stepped = rests.flatMap(open).flatMap((rest) => {
      if (rest.startsWith("*")) return [rest];
      return rest.startsWith(character) || rest.startsWith("?") ? [rest.slice(1)] : [];
    });
    rests = [...new Set(stepped)];
  }
  return rests.filter(Boolean);
}

/** How clients write a server's name before its tools'. Gemini CLI keeps dots, and Goose goes by the entry's `name`. */
function spellingsOf(server: string, entry: Located): string[] {
  const gooses = clientSpelling(String(entry.at("name").value ?? server).replace(/\s/g, "")).toLowerCase();
  return [...new Set([server, clientSpelling(server), server.replace(/[^\w.:-]/g, "_"), gooses])];
}

/** What one server's entry, and the file around it, forbid. */
export class Restrictions {
  /** Undefined lets every tool through that is not excluded. */
  private include: string[] | undefined;
  private exclude: string[] = [];
  /** Why the server is left out, if it is. */
  leftOut: { readonly where: Located; readonly why: string } | undefined;
  #disabled = false;

  constructor(
    readonly server: string,
    private readonly diagnostics: Diagnostics,
  ) {}

  readFile(file: Located, entry: Located): void {
    const lists = (paths: readonly Path[]): Located[] =>
      paths.map((path) => file.at(...path)).filter(({ value }) => value !== undefined && value !== null);
    const isMeant = (name: string): boolean => name.toLowerCase() === this.server.toLowerCase();
    for (const list of lists(ALLOW_LISTS))
      if (!this.#names(list).includes(this.server)) this.#stop(list, "this list leaves it out");
    for (const list of lists(DENY_LISTS)) if (this.#names(list).some(isMeant)) this.#stop(list, "this list names it");
    const switched = file.at("admin", "mcp", "enabled");
    if (switched.value === false) this.#stop(switched, "this turns all servers off");
    const sandbox = file.at("tools", "sandbox");
    if (sandbox.value && entry.at("sandbox").value === undefined)
      this.#stop(sandbox, 'Gemini CLI runs it in a sandbox. Give its entry a "sandbox" of ours');
    for (const paths of lists([["policyPaths"], ["adminPolicyPaths"]])) {
      if (this.#names(paths).length > 0 && file.at("policy").value === undefined)
        this.#stop(paths, 'these files of Gemini CLI may deny its tools, and are not read. Add a "policy" of ours');
    }

    const slugs = spellingsOf(this.server, entry);
    for (const pattern of lists([...TOOL_LISTS, ...GOOSE_LISTS]).flatMap((list) => this.#names(list))) {
      const qualified = slugs
        .flatMap((slug) => [`mcp_${slug}_`, `${slug}__`])
        .flatMap((prefix) => afterPrefix(pattern, prefix));
      this.#hide(qualified.length > 0 ? qualified : [pattern]);
    }
    for (const list of lists([
      ["permissions", "deny"],
      ["permissions", "ask"],
    ])) {
      const patterns = this.#names(list).flatMap((rule) =>
        slugs.flatMap((slug) =>
          rule === `mcp__${slug}` ? ["*"] : afterPrefix(rule.replace(/\(.*/s, ""), `mcp__${slug}__`),
        ),
      );
      this.#hide(patterns, list.path.at(-1) === "ask" ? list : undefined);
    }
    if (entry.path[0] === "mcp") this.#readOpencode(file);
    if (entry.path[0] === "context_servers") this.#readZed(file.at("agent"));
  }

  /** Gives the entry with all that has been read put in our keys, and without those of other programs. */
  applyTo(entry: Located): Located {
    const others = [...entry.members()].filter(([key, member]) => !this.#readKey(key, member));
    const own = {
      includeTools: this.include,
      excludeTools: this.exclude.length > 0 ? this.exclude : undefined,
    };
    const rest = Object.fromEntries(others.map(([key, { value }]) => [key, value]));
    return entry.with({ ...own, ...rest, ...(this.#disabled && { disabled: true }) });
  }

  /** Of two lists of allowed tools, both hold. */
  #limitTo(names: readonly string[]): void {
    if (!names.includes("*")) this.include = this.include?.filter((name) => names.includes(name)) ?? [...names];
  }

  /** Says whether the key is a way to restrict a server, and has been read. */
  #readKey(key: string, member: Located): boolean {
    const isList = INCLUDING.test(key) || EXCLUDING.test(key);
    if (!isList && !OTHER_RESTRICTION.test(key) && key !== "enabled" && key !== CODEX_APPROVAL) return false;
    if (member.value === null) return true;
    // A mistake in a list of ours is the schema's to report.
    if (OWN_LISTS.includes(key) && !oneOrMore(text).safeParse(member.value).success) return false;
    if (key === "enabled") {
      const { data: enabled } = toggle.safeParse(member.value);
      if (enabled === undefined) this.#stop(member, "this is neither true nor false");
      this.#disabled = !enabled;
    } else if (key === CODEX_APPROVAL) this.#hide(codexAsks(member) ? ["*"] : [], member);
    else if (key === "tools" && member.path[0] === "mcp_servers") this.#readCodex(member);
    else if (!isList) this.#stop(member, NO_COUNTERPART);
    else if (INCLUDING.test(key)) this.#limitTo(this.#names(member));
    else if (key === "excludeTools") this.exclude.push(...this.#names(member));
    else this.#hide(this.#names(member));
    return true;
  }

  /** Of opencode's rules, the last that matches counts. */
  #readOpencode(file: Located): void {
    const permission = file.at("permission");
    const rules = typeof permission.value === "string" ? [["*", permission] as const] : permission.members();
    for (const [pattern, rule] of [...file.at("tools").members(), ...rules]) {
      const patterns = pattern === this.server ? ["*"] : afterPrefix(pattern, `${clientSpelling(this.server)}_`);
      const actions = isRecord(rule.value) ? Object.values(rule.value) : [rule.value];
      if (actions.every((action) => action === true || action === "allow")) {
        this.exclude = patterns.includes("*") ? [] : this.exclude.filter((hidden) => !patterns.includes(hidden));
        this.include = patterns.includes("*") ? undefined : this.include?.concat(patterns);
      } else this.#hide(patterns, actions.includes("ask") ? rule : undefined);
    }
  }

  #readZed(agent: Located): void {
    const profile = agent.at("profiles", String(agent.at("default_profile").value ?? "write"));
    const tools = [...profile.at("context_servers", this.server, "tools").members()];
    const set = (to: boolean): string[] => tools.filter(([, { value }]) => value === to).map(([name]) => name);
    if (profile.at("enable_all_context_servers").value === false) this.#limitTo(set(true));
    this.#hide(set(false));
    const fallback = agent.at("tool_permissions", "default");
    if (fallback.value === "deny") this.#stop(fallback, "this denies its tools");
    for (const [name, rule] of agent.at("tool_permissions", "tools").members()) {
      const action = rule.at("default").value;
      if (action !== "allow")
        this.#hide(afterPrefix(name, `mcp:${this.server}:`), action === "deny" ? undefined : rule);
    }
  }

  #readCodex(tools: Located): void {
    for (const [name, tool] of tools.members()) {
      if (tool.at("enabled").value === false) this.#hide([name]);
      else if (codexAsks(tool.at("approval_mode"))) this.#hide([name], tool);
    }
  }

  /** `asking` is a rule by which the client asks its user before each call. */
  #hide(patterns: readonly string[], asking?: Located): void {
    if (patterns.includes("*")) this.include = [];
    // Our patterns have no wildcard for one character, and a wider one hides no less.
    else this.exclude.push(...new Set(patterns.map((pattern) => pattern.replaceAll("?", "*"))));
    if (asking && patterns.length > 0)
      this.diagnostics.notice(
        asking,
        "The tools that this asks about are hidden. To serve them, allow them here; an ask rule or --ask then puts their calls to you.",
      );
  }

  #names(list: Located): string[] {
    const { data } = NAMES.safeParse(list.value);
    if (!data) this.#stop(list, NO_COUNTERPART);
    // A client's form may leave a blank row.
    return data?.map((name) => name.trim()).filter(Boolean) ?? [];
  }

  #stop(where: Located, why: string): void {
    this.leftOut ??= { where, why: `${why}.` };
  }
}
