// Runs random sequences of what clients, owners and stores do against two replicas, and holds them to two rules:
// nothing that has ended is alive, and nothing that works once works twice.
import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { expect, onTestFinished, vi } from "vitest";
import { Grants } from "../../../src/auth/grants.ts";
import { Authenticator } from "../../../src/auth/tokens/authenticator.ts";
import { APPROVALS } from "../../../src/features/approvals/records.ts";
import { Invitations } from "../../../src/features/login/invitations.ts";
import { Login } from "../../../src/features/login/login.ts";
import { OAuthError, OAuthParams } from "../../../src/features/login/oauth.ts";
import { issueToken } from "../../../src/owner/tokens.ts";
import { sha256 } from "../../../src/platform/sha256.ts";
import { SILENT_LOG } from "../../../src/protocol/log.ts";
import { loadSecrets } from "../../../src/secrets/secret.ts";
import { Ledger, LedgerError } from "../../../src/storage/ledger/ledger.ts";
import { tempDir } from "../../support/index.js";

const PUBLIC_URL = "https://gateway.example";
const ENDPOINT = { url: `${PUBLIC_URL}/mcp`, audiences: [], scopes: [] };
const VERIFIER = "v".repeat(43);
const SUBJECTS = ["ann", "bob"];
const params = (fields) => new OAuthParams(String(new URLSearchParams(fields)));

/** The parts of a gateway that use the ledger. It reads only when it has to, so it is often behind. */
async function startReplica(store, secrets) {
  const { journal, close } = await store.open();
  const replica = { repliesLeft: Infinity };
  const ledger = new Ledger(
    {
      read: () => journal.read(),
      async write(changes, seen) {
        const written = await store.write(() => journal.write(changes, seen));
        if (written && replica.repliesLeft-- <= 0) throw new LedgerError("The reply was lost.", { uncertain: true });
        return written;
      },
    },
    async () => undefined,
  );
  await ledger.refresh();
  const grants = new Grants({ ledger }, { tokens: [], subjects: [] });
  const parts = { secrets, ledger, grants, log: SILENT_LOG, events: { emit() {} }, address: { url: PUBLIC_URL } };
  const settings = () => ({ limits: { accessTokenLifetimeMs: 3_600_000 } });
  const login = new Login({ ...parts, settings, endpointOf: () => ENDPOINT });
  const authenticator = new Authenticator({ ...parts, issuers: [] });
  return Object.assign(replica, parts, {
    login,
    callerOf: (token) =>
      authenticator.authenticate(`Bearer ${token}`, ENDPOINT).then(
        ({ caller }) => caller,
        () => {},
      ),
    close: () => Promise.all([ledger.close(), authenticator.close()]).then(close),
  });
}

class World {
  home = tempDir();
  secrets = loadSecrets({ home: this.home });
  /** Sign-ins and tokens. One that has ended has `endedAt`: the replicas that must know. */
  grants = [];
  /** Codes and approvals. `use` says whether it worked. */
  oneTime = [];
  /** Grows with whatever may rightly void something: a loss of writes, a step of the clock. */
  era = 0;
  /** Whether a replica may be the only one to know of something. */
  unsettled = false;

  constructor(store) {
    this.store = store;
  }

  async start() {
    this.replicas = [await startReplica(this.store, this.secrets), await startReplica(this.store, this.secrets)];
    const { client_id } = this.replicas[0].login.clients.register('{"redirect_uris":["https://app.example/back"]}');
    this.client = { id: client_id };
  }

  async heal() {
    for (const replica of this.replicas) replica.repliesLeft = Infinity;
    await this.store.heal();
  }

  /** What a second of events and heartbeats brings about. */
  async settle() {
    await this.heal();
    for (const { ledger } of [...this.replicas, ...this.replicas]) await ledger.refresh();
    for (const grant of this.grants) grant.endedAt &&= this.replicas;
    this.unsettled = false;
  }

  /** Repeats a request that got a 503. A refusal gives undefined. */
  async send(request) {
    const refusal = (error) => (error instanceof OAuthError ? undefined : Promise.reject(error));
    return request().catch(async (error) => {
      if (!(error instanceof LedgerError)) return refusal(error);
      await this.heal();
      return request().catch(refusal);
    });
  }

  /** Ending is never repeated, since it must hold even when it could not be stored. */
  async end(grants, replica, request) {
    await request().catch((error) => expect(error).toBeInstanceOf(LedgerError));
    for (const grant of grants) grant.endedAt ??= [replica];
    this.unsettled = true;
  }

  async useOnce(thing, replica) {
    const worked = await thing.use(replica);
    if (worked) expect(thing.uses++, `${thing.name} has worked twice`).toBe(0);
    if (worked) expect(thing.grant?.endedAt ?? [], `${thing.name} has outlived its grant`).not.toContain(replica);
    return worked;
  }

  async addOneTime(name, grant, replica, use, now) {
    const thing = { name, grant, use, uses: 0 };
    this.oneTime.push(thing);
    if (now) expect(await this.useOnce(thing, replica), `${name} does not work`).toBeTruthy();
  }

  async check() {
    for (const { tokens, endedAt = [] } of this.grants)
      for (const replica of endedAt)
        for (const token of tokens) expect(await replica.callerOf(token), "an ended token works").toBeUndefined();
  }
}

function hold(signIn, { access_token, refresh_token }) {
  signIn.tokens.push(access_token);
  signIn.refreshTokens.push(refresh_token);
}

/** Each step gets the world, a replica, and a function that picks one of a list. */
const STEPS = {
  async signIn(world, replica, pick) {
    const { client, secrets } = world;
    const subject = pick(SUBJECTS);
    const code = await world.send(async () => {
      await replica.grants.refresh();
      const terms = {
        subject,
        scopes: [],
        created: replica.grants.now(subject),
        revokedAt: replica.grants.revokedAt(subject),
      };
      return new Invitations(replica.ledger, secrets).create(PUBLIC_URL, terms, 600_000);
    });
    const query = {
      client_id: client.id,
      response_type: "code",
      code_challenge: sha256(VERIFIER),
      code_challenge_method: "S256",
    };
    let answer;
    const type = async ({ login }) => {
      const { sealed } = await login.authorizer.begin(params(query), "browser");
      answer = await world.send(() => login.authorizer.decide(params({ request: sealed, code }), "browser"));
      return answer.location;
    };
    await world.addOneTime("an invitation", undefined, replica, type, true);
    const form = params({
      grant_type: "authorization_code",
      code: new URL(answer.location).searchParams.get("code"),
      code_verifier: VERIFIER,
    });
    const grant = { subject, tokens: [], refreshTokens: [], era: world.era };
    const exchange = async ({ login }) => {
      // A second use may end the sign-in.
      if (grant.tokens.length > 0) grant.era = -1;
      const tokens = await world.send(() => login.signIns.grant(form, client));
      if (tokens) hold(grant, tokens);
      return tokens;
    };
    await world.addOneTime("an authorization code", grant, replica, exchange, true);
    world.grants.push(grant);
  },

  async token(world, replica, pick) {
    const subject = pick(SUBJECTS);
    const settings = { home: world.home, publicUrl: PUBLIC_URL, issuers: [], servers: [] };
    const { token, issued } = await issueToken(settings, "a program", { subject });
    await world.send(() => replica.grants.record(issued.id, issued.terms, issued.expires));
    expect(await replica.callerOf(token), "a new token does not work").toBeDefined();
    world.grants.push({ subject, tokens: [token], refreshTokens: [], era: world.era });
  },

  async refresh(world, replica, pick) {
    const grant = pick(world.grants.filter(({ refreshTokens }) => refreshTokens.length > 0));
    if (!grant) return;
    const form = params({ grant_type: "refresh_token", refresh_token: grant.refreshTokens.at(-1) });
    const tokens = await world.send(() => replica.login.signIns.grant(form, world.client));
    if (grant.endedAt?.includes(replica)) expect(tokens, "an ended sign-in was refreshed").toBeUndefined();
    if (!grant.endedAt && grant.era === world.era) expect(tokens, "a good refresh was refused").toBeDefined();
    if (tokens) hold(grant, tokens);
  },

  async replay(world, replica, pick) {
    const grant = pick(world.grants.filter(({ refreshTokens }) => refreshTokens.length > 2));
    if (!grant) return;
    await world.settle();
    const form = params({ grant_type: "refresh_token", refresh_token: grant.refreshTokens[0] });
    replica.repliesLeft = pick([0, Infinity]);
    await world.end([grant], replica, async () => {
      await expect(replica.login.signIns.grant(form, world.client), "a spent refresh token works").rejects.toThrow(
        OAuthError,
      );
    });
  },

  async approve(world, replica, pick) {
    const grant = pick(world.grants);
    const caller = grant && (await replica.callerOf(grant.tokens.at(-1)));
    if (!caller) return;
    const [key, value] = [randomUUID(), { grant: caller.grant }];
    await world.send(() => replica.ledger.update(APPROVALS, key, () => ({ value, expires: Date.now() + 600_000 })));
    const run = async ({ ledger, grants }) => {
      const spent = await world.send(() => ledger.update(APPROVALS, key, () => null));
      return spent && !grants.hasEnded(spent.value.grant);
    };
    await world.addOneTime("an approval", grant, replica, run, false);
  },

  async use(world, replica, pick) {
    for (const thing of [pick(world.oneTime), world.oneTime.at(-1)]) if (thing) await world.useOnce(thing, replica);
  },

  async useAcrossRollback(world, replica, pick) {
    await STEPS.approve(world, replica, pick);
    await STEPS.takeBackup(world);
    await STEPS.use(world, replica, pick);
    await STEPS.loseWrites(world, replica, (choices) => choices[0]);
    await STEPS.use(
      world,
      world.replicas.find((other) => other !== replica),
      pick,
    );
  },

  async revokeId(world, replica, pick) {
    const grant = pick(world.grants);
    if (!grant) return;
    const { sid, jti } = JSON.parse(Buffer.from(grant.tokens[0].split(".")[1], "base64url"));
    await world.end([grant], replica, () => replica.grants.revoke({ id: sid ?? jti }));
  },

  async revokeSubject(world, replica, pick) {
    const subject = pick(SUBJECTS);
    const held = world.grants.filter((grant) => grant.subject === subject);
    await world.end(held, replica, () => replica.grants.revoke({ subject }));
  },

  async crash(world, replica) {
    // What only this process knows ends with it.
    if (world.unsettled) await world.settle();
    await world.heal();
    await replica.close();
    world.replicas[world.replicas.indexOf(replica)] = await startReplica(world.store, world.secrets);
    for (const grant of world.grants) grant.endedAt &&= world.replicas;
  },

  stepClock(world, _replica, pick) {
    vi.setSystemTime(Date.now() + pick([-1_200_000, -30_000, 30_000, 1_200_000]));
    world.era++;
  },

  fillStore: (world) => world.store.fill(),
  stall: (world) => world.store.stall?.(),
  settle: (world) => world.settle(),

  loseReply(_world, replica, pick) {
    replica.repliesLeft = pick([0, 1, 2]);
  },

  async takeBackup(world) {
    await world.heal();
    world.restore = await world.store.snapshot();
  },

  async loseWrites(world, _replica, pick) {
    await world.heal();
    // Nothing marks an older copy of a file as such, so only a process that had read on can tell. Each follows the file.
    if (world.store.isFile) for (const { ledger } of world.replicas) await ledger.refresh();
    await (pick([world.restore, world.restore, undefined]) ?? world.store.empty)();
    world.era++;
    world.unsettled = true;
  },
};

const OFTEN = ["signIn", "refresh", "refresh", "approve", "use", "loseReply", "loseWrites"];

/**
 * `makeStore` gives `isFile`, `open`, `write` (which wraps each write), `fill`, `stall`, `heal`, `empty`, and `snapshot`, which gives
 * a function that restores it.
 */
export async function checkModel(makeStore, { runs, steps }) {
  vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true, advanceTimeDelta: 1 });
  onTestFinished(() => vi.useRealTimers());
  const step = fc.tuple(fc.constantFrom(...Object.keys(STEPS), ...OFTEN), fc.nat(1), fc.nat(11));
  const property = fc.asyncProperty(fc.array(step, { minLength: steps, maxLength: steps }), async (sequence) => {
    const world = new World(await makeStore());
    await world.start();
    try {
      for (const [name, index, choice] of [...sequence, ["settle", 0, 0]]) {
        await STEPS[name](world, world.replicas[index], (list) => list[choice % list.length]);
        await world.check();
      }
    } finally {
      await world.heal();
      await Promise.all(world.replicas.map((replica) => replica.close()));
    }
  });
  const seed = Number(process.env.FUZZ_SEED ?? 1);
  await fc.assert(property, {
    seed,
    numRuns: Number(process.env.MODEL_RUNS ?? runs),
    endOnFailure: true,
    unbiased: true,
  });
}
