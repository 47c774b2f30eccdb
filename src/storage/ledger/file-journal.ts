import { randomUUID } from "node:crypto";
import { constants, type FSWatcher, watch } from "node:fs";
import { type FileHandle, lchown, link, open, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { makeFolder, renameFile, stampOf } from "../../platform/files.js";
import { sha256Hex } from "../../platform/sha256.js";
import { messageOf } from "../../protocol/errors.js";
import { type Changes, type Journal, LEDGER_VERSION, LedgerError, type News, type Row } from "./journal.js";

/** These hold a line's checksum. */
const TAIL_BYTES = 32;
/** The file is rewritten when it has grown to twice its first line, and by this much more. */
const SLACK_BYTES = 1024 * 1024;
const POLL_MS = 500;
const COMPACT_ATTEMPTS = 10;

/** One write. In the file, a tab and a checksum follow its JSON. */
interface Line {
  readonly version: number;
  readonly id: string;
  readonly seq: number;
  readonly epoch: number;
  readonly changes: readonly [string, Row | null][];
  /** Marks a first line. */
  readonly whole?: true;
  /** Ends the file, and names the one that is to replace it. */
  readonly successor?: string | undefined;
}

/**
 * The journal of one machine: a file whose first line holds every row, and to which each write adds a line.
 *
 * Writers need no lock. Each numbers its line as the next, and of two lines with one number the first counts, so a
 * writer reads its line back to learn whether it has won. A line that a full disk or a crash cut short has no
 * checksum, and is skipped. A wrong checksum or a missing number is damage.
 */
export class FileJournal implements Journal {
  readonly shared = false;
  readonly #folder: string;
  readonly #file: string;
  #rows = new Map<string, Row>();
  /** What `read` has yet to give, or undefined if that is everything. */
  #unread: Changes | undefined;
  #epoch = 1;
  #last: Pick<Line, "seq" | "epoch" | "successor"> | undefined;
  #stamp = "";
  #firstId: string | undefined;
  /** How far the file has been read, and the last bytes before that, by which it is known again. */
  #offset = 0;
  #tail = Buffer.alloc(0);
  #rewriteAt = 0;

  constructor(home: string) {
    // A folder of its own, so that watching it reports nothing else.
    this.#folder = join(home, "ledger");
    this.#file = join(this.#folder, "journal");
  }

  async read(): Promise<News> {
    try {
      // This needs no file descriptor, so a process that has none left still knows that nothing has been revoked.
      const stamp = stampOf(await stat(this.#file).catch(unless("ENOENT", "ENOTDIR")));
      if (stamp !== this.#stamp) await this.#using(constants.O_RDONLY, (file) => this.#catchUp(file));
    } catch (error) {
      this.#stamp = "";
      throw new LedgerError(`The ledger ${this.#file} cannot be read: ${messageOf(error)}`, { damaged: true });
    }
    const news = { epoch: this.#epoch, whole: !this.#unread, changes: this.#unread ?? new Map(this.#rows) };
    this.#unread = new Map();
    return news;
  }

  async write(changes: Changes, seen: ReadonlySet<string>): Promise<boolean> {
    let uncertain = false;
    try {
      const tried = this.#last?.successor;
      if (tried) await this.#install(tried);
      if (!this.#last) await this.#create();
      return await this.#using(constants.O_RDWR | constants.O_APPEND, async (file) => {
        await this.#catchUp(file);
        const unread = this.#unread;
        if (!file || !unread || [...seen].some((name) => unread.has(name))) return false;
        const successor = this.#last?.successor;
        if (successor) {
          // The file that it names is gone, as in a backup that was taken halfway.
          if (successor === tried) await this.#rewrite(file);
          return false;
        }
        const line = this.#nextLine([...changes]);
        await append(file, line);
        uncertain = true;
        if (!(await this.#catchUp(file)).has(line.id)) return false;
        await file.datasync();
        // Another writer may have ended the file since. A second successor would replace the first, and its new lines.
        const due = this.#offset > this.#rewriteAt && !this.#last?.successor;
        // Without room for a second file, the first can still grow.
        if (due) await this.#rewrite(file).catch(() => {});
        return true;
      });
    } catch (error) {
      const remedy = "Free some room on its disk, or point GATEHOUSE_HOME at a writable folder.";
      throw new LedgerError(`The ledger ${this.#file} cannot be written (${messageOf(error)}). ${remedy}`, {
        uncertain,
      });
    }
  }

  async compact(): Promise<void> {
    const first = this.#firstId;
    // One write ends the file, and the next replaces it. Another writer may come between, or do either.
    for (let attempt = 0; attempt < COMPACT_ATTEMPTS && this.#firstId === first; attempt++) {
      this.#rewriteAt = 0;
      await this.write(new Map(), new Set());
    }
  }

  watch(onNews: () => void): () => void {
    let watcher: FSWatcher | undefined;
    let timer: NodeJS.Timeout | undefined;
    const stop = (): void => {
      watcher?.close();
      clearTimeout(timer);
    };
    const start = (): void => {
      stop();
      try {
        makeFolder(this.#folder);
        // An event about the folder itself says that it has gone, and the watch with it.
        const hear = (name: string): void => (basename(name) === basename(this.#folder) ? start() : onNews());
        watcher = watch(this.#folder, { persistent: false }, (_event, name) => hear(name ?? ""));
        watcher.on("error", start);
      } catch {
        // A revocation must arrive even where the system has no watch left to give.
        timer = setTimeout(start, POLL_MS).unref();
      }
      onNews();
    };
    start();
    return stop;
  }

  /** The file is open only while it is used, since Windows cannot replace one that is. */
  async #using<R>(flags: number, use: (file: FileHandle | undefined) => Promise<R>): Promise<R> {
    const file = await open(this.#file, flags).catch(unless("ENOENT", "ENOTDIR"));
    return use(file).finally(() => file?.close());
  }

  /** Takes in the new lines, and gives the ids of those that count. */
  async #catchUp(file: FileHandle | undefined): Promise<Set<string>> {
    const stats = await file?.stat();
    const { bytes, replaced } = await this.#unreadBytes(file, stats?.size ?? 0);
    const { lines, length } = parse(bytes);
    let last = replaced ? undefined : this.#last;
    const counted: Line[] = [];
    for (const line of lines) {
      if (last && line.seq > last.seq + 1) throw damage();
      if (last && line.seq <= last.seq) continue;
      counted.push(line);
      last = line;
    }
    const [first] = lines;
    if (file && replaced && !first?.whole) throw damage();

    const known = this.#last;
    // A rewritten file goes on from the old one. The same file without what was read of it is an older copy.
    const rewritten =
      last?.epoch === known?.epoch && (last?.seq ?? 0) >= (known?.seq ?? 0) && first?.id !== this.#firstId;
    const lost = replaced && known && !rewritten && (last?.epoch ?? 0) <= known.epoch;
    const epoch = Math.max(lost ? Math.max(Date.now(), this.#epoch + 1) : this.#epoch, last?.epoch ?? 0);
    if ((replaced && (file || known)) || epoch !== this.#epoch) this.#unread = undefined;
    if (replaced) {
      this.#rows = new Map();
      this.#rewriteAt = 2 * (first?.bytes ?? 0) + SLACK_BYTES;
      this.#firstId = first?.id;
    }
    for (const [name, row] of counted.flatMap(({ changes }) => changes)) {
      if (row) this.#rows.set(name, row);
      else this.#rows.delete(name);
      this.#unread?.set(name, row);
    }
    this.#epoch = epoch;
    this.#stamp = stampOf(stats);
    if (replaced || length > 0) this.#tail = Buffer.from(bytes.subarray(Math.max(length - TAIL_BYTES, 0), length));
    this.#offset = (replaced ? 0 : this.#offset) + length;
    this.#last = last && { seq: last.seq, epoch: last.epoch, successor: last.successor };
    return new Set(counted.map(({ id }) => id));
  }

  /** What follows the part that has been read, or all of a file that no longer holds that part. */
  async #unreadBytes(file: FileHandle | undefined, size: number): Promise<{ bytes: Buffer; replaced: boolean }> {
    const { length } = this.#tail;
    const from = this.#offset - length;
    const bytes = length > 0 ? await readAt(file, from, size - from) : undefined;
    if (bytes?.subarray(0, length).equals(this.#tail)) return { bytes: bytes.subarray(length), replaced: false };
    return { bytes: await readAt(file, 0, size), replaced: true };
  }

  #nextLine(changes: Line["changes"]): Line {
    return { version: LEDGER_VERSION, id: randomUUID(), seq: (this.#last?.seq ?? 0) + 1, epoch: this.#epoch, changes };
  }

  /** A link appears whole and never replaces a file, so processes that start together end up with one journal. */
  async #create(): Promise<void> {
    makeFolder(this.#folder);
    await this.#handOver(this.#folder);
    const draft = await this.#draft();
    await link(draft, this.#file)
      .catch(unless("EEXIST"))
      .finally(() => rm(draft));
    await this.#syncFolder();
  }

  /** Ends the file with a line that names its successor. Whoever writes next puts that in its place. */
  async #rewrite(file: FileHandle): Promise<void> {
    this.#rewriteAt = 2 * this.#offset;
    const draft = await this.#draft();
    const line = { ...this.#nextLine([]), successor: basename(draft) };
    await append(file, line).catch((error: unknown) => rm(draft).then(() => Promise.reject(error)));
    if (!(await this.#catchUp(file)).has(line.id)) await rm(draft);
  }

  /** Only one rename of a draft can succeed, however many processes try. */
  async #install(successor: string): Promise<void> {
    await renameFile(join(this.#folder, basename(successor)), this.#file).catch(unless("ENOENT"));
    await this.#syncFolder();
  }

  /** Writes a new file with every row, and gives its path. */
  async #draft(): Promise<string> {
    const line: Line = { ...this.#nextLine([...this.#rows]), whole: true };
    const draft = join(this.#folder, line.id);
    try {
      await writeFile(draft, format(line), { flag: "wx", mode: 0o600, flush: true });
      await this.#handOver(draft);
      return draft;
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
  }

  /** What root writes in another user's home must stay open to that user. */
  async #handOver(path: string): Promise<void> {
    const owner = process.getuid?.() === 0 ? await stat(dirname(this.#folder)) : undefined;
    if (owner?.uid) await lchown(path, owner.uid, owner.gid);
  }

  /** A new name outlasts a power cut only once its folder is on disk. Windows cannot sync a folder. */
  async #syncFolder(): Promise<void> {
    if (process.platform === "win32") return;
    const folder = await open(this.#folder, "r");
    await folder.sync().finally(() => folder.close());
  }
}

/** The line break comes first, so that it also ends a line that was cut short. */
async function append(file: FileHandle, line: Line): Promise<void> {
  const bytes = Buffer.from(`\n${format(line)}`);
  // One call, since another writer could come between two.
  const { bytesWritten } = await file.write(bytes);
  if (bytesWritten < bytes.length) throw new Error("no room is left");
}

function format(line: Line): string {
  const json = JSON.stringify(line);
  return `${json}\t${checksumOf(json)}`;
}

/** `length` ends with the last whole line, since a writer may still be at the next. */
function parse(bytes: Buffer): { lines: (Line & { bytes: number })[]; length: number } {
  const lines = [];
  let length = 0;
  for (let start = 0; start < bytes.length; ) {
    const lineBreak = bytes.indexOf("\n", start);
    const end = lineBreak < 0 ? bytes.length : lineBreak;
    const [json = "", rest = ""] = new TextDecoder().decode(bytes.subarray(start, end)).split("\t");
    const checksum = /^[\da-f]{16}/.exec(rest)?.[0];
    const version = Number(/^\{"version":(\d+),/.exec(json)?.[1]);
    if (version > LEDGER_VERSION) throw new Error(`it has format ${version}, from a later release. Upgrade Gatehouse.`);
    if (checksum && checksum !== checksumOf(json)) throw damage();
    if (checksum) {
      lines.push({ ...JSON.parse(json), bytes: end - start });
      length = end;
    }
    start = end + 1;
  }
  return { lines, length };
}

/** One changed character in a revoked id would leave the line valid JSON, and the token good again. */
function checksumOf(json: string): string {
  return sha256Hex(json).slice(0, 16);
}

async function readAt(file: FileHandle | undefined, position: number, length: number): Promise<Buffer> {
  if (!file || length <= 0) return Buffer.alloc(0);
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

function unless(...codes: string[]): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (!codes.includes(error.code ?? "")) throw error;
  };
}

function damage(): Error {
  return new Error("it is damaged. Restore it from a backup, or delete it, which may sign every client out.");
}
