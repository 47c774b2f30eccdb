import { BYTES } from "../../../json/json-text.js";
import { ChunkBuffer } from "../../../protocol/chunk-buffer.js";

const LINE_FEED = 0x0a;
const RETURN = 0x0d;
const BYTE_ORDER_MARK = "\xef\xbb\xbf";
/** What a line of data takes in memory, beyond its text. */
const LINE_OVERHEAD_BYTES = 32;
/** An event's id goes back in a header. */
const EVENT_ID = /^[\x20-\x7e]{0,1024}$/;

/**
 * Cuts an event stream into events, whose data stays bytes.
 * eventsource-parser would drop an event that has an id and no data, with which servers make a stream resumable.
 */
export class EventReader {
  lastEventId: string | undefined;
  retryMs: number | undefined;
  /** How many lines have been read. */
  lines = 0;
  readonly #unfinishedLine = new ChunkBuffer();
  #data: string[] = [];
  #dataBytes = 0;
  #type = "";
  #id: string | undefined;
  #afterReturn = false;

  constructor(readonly onEvent: (type: string, data: string) => void) {}

  /** The bytes of the event that is still arriving. */
  get held(): number {
    return this.#dataBytes + this.#unfinishedLine.length;
  }

  feed(chunk: Buffer): void {
    let start = this.#afterReturn && chunk[0] === LINE_FEED ? 1 : 0;
    let lineFeed = chunk.indexOf(LINE_FEED, start);
    let carriageReturn = chunk.indexOf(RETURN, start);
    while (lineFeed >= 0 || carriageReturn >= 0) {
      const end = carriageReturn < 0 || (lineFeed >= 0 && lineFeed < carriageReturn) ? lineFeed : carriageReturn;
      this.#readLine(this.#finishLine(chunk, start, end));
      start = end === carriageReturn && lineFeed === end + 1 ? end + 2 : end + 1;
      if (lineFeed >= 0 && lineFeed < start) lineFeed = chunk.indexOf(LINE_FEED, start);
      if (carriageReturn >= 0 && carriageReturn < start) carriageReturn = chunk.indexOf(RETURN, start);
    }
    if (start < chunk.length) this.#unfinishedLine.add(chunk.subarray(start));
    if (chunk.length > 0) this.#afterReturn = chunk.at(-1) === RETURN;
  }

  /** Takes an event that lacks only the empty line after it, as some servers end their streams. */
  end(): void {
    if (this.#unfinishedLine.length === 0) this.#dispatch();
  }

  clear(): void {
    this.#unfinishedLine.clear();
    this.#data = [];
    this.#dataBytes = 0;
  }

  #finishLine(chunk: Buffer, start: number, end: number): string {
    if (this.#unfinishedLine.length === 0) return chunk.toString(BYTES, start, end);
    this.#unfinishedLine.add(chunk.subarray(start, end));
    return this.#unfinishedLine.take();
  }

  #readLine(given: string): void {
    const line = this.lines++ === 0 && given.startsWith(BYTE_ORDER_MARK) ? given.slice(BYTE_ORDER_MARK.length) : given;
    if (line === "") {
      this.#dispatch();
      return;
    }
    const colon = line.indexOf(":");
    const field = colon < 0 ? line : line.slice(0, colon);
    const value = colon < 0 ? "" : line.slice(line[colon + 1] === " " ? colon + 2 : colon + 1);
    if (field === "data") {
      this.#data.push(value);
      this.#dataBytes += value.length + LINE_OVERHEAD_BYTES;
    } else if (field === "event") this.#type = value.length > 64 ? "unknown" : value;
    else if (field === "id") this.#id = EVENT_ID.test(value) ? value : "";
    else if (field === "retry" && /^\d+$/.test(value)) this.retryMs = Number(value);
  }

  #dispatch(): void {
    // Over stdio a message has no line break, and all that carries one onwards relies on that.
    const data = this.#data.join(" ");
    const type = this.#type || "message";
    this.lastEventId = this.#id ?? this.lastEventId;
    this.#type = "";
    this.clear();
    if (data !== "") this.onEvent(type, data);
  }
}
