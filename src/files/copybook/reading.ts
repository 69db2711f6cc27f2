import type { StepScope } from "../../domain/scope.ts";
import { ParseError, type Origin } from "../../errors/errors.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import { after, type Awaitable } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import type { Item } from "../fields/bindings.ts";
import { checkMark, consumedInputChanged, malformedFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import type { LineState, OpenLines } from "../lines/line-format.ts";
import { addToTotals, controlCheck, shareHeader, type ControlCheck, type ControlState } from "../records/totals.ts";
import { UTF_8_MARK } from "../text-encoding.ts";
import { loadCharset, type Charset } from "./charset.ts";
import { Cursor, ShortRecord } from "./cursor.ts";
import { Decoder } from "./decoder.ts";
import {
  blockOf,
  firstFrame,
  framingOf,
  MAX_DESCRIBED,
  padded,
  startsWithBlock,
  startsWithLines,
  type Frame,
  type Framing,
} from "./framing.ts";
import { endOf, type Area } from "./layout.ts";
import type { ControlPlan, Plan } from "./plan.ts";
import { isCharacters } from "./storage.ts";
import { sourceOf } from "./values.ts";

/** Each record counts as a line, so that a file can be split as any other is. */
export interface RecordsState {
  /** How many bytes are left of the block that the position is in. */
  readonly left: number;
  readonly header?: ControlState | undefined;
  readonly trailer?: ControlState | undefined;
}

/** The bytes of a batch. A longer string would not be made in V8's young generation. */
const BATCH_BYTES = 120 * 1024;

const AS_HEX = { hex: true } as const;

/** One of the file's kinds of record. */
interface Layout {
  readonly read: () => Item;
  /** Goes through a record without its values, and gives its length. */
  readonly measure: () => number;
  readonly full: number;
}

interface Control extends Layout {
  readonly check: ControlCheck;
  readonly prefix: Buffer;
}

export async function openRecords(
  plan: Plan,
  file: InputFile,
  state: LineState<RecordsState> | undefined,
  scope: StepScope,
): Promise<OpenLines<Item, RecordsState>> {
  const records = new Records(plan, await loadCharset(plan.options.encoding), file, state);
  await (state ? records.resume() : records.begin());
  shareHeader(records.header?.check, scope.context);
  return records;
}

class Records implements OpenLines<Item, RecordsState> {
  readonly header: Control | undefined;
  readonly #trailer: Control | undefined;
  readonly #checks: readonly ControlCheck[];
  readonly #body: Layout;
  readonly #plan: Plan;
  readonly #charset: Charset;
  readonly #file: InputFile;
  readonly #cursor: Cursor;
  readonly #framing: Framing;
  readonly #endLine: number;
  #line: number;
  #left: number;
  #unended: boolean;

  constructor(plan: Plan, charset: Charset, file: InputFile, state: LineState<RecordsState> | undefined) {
    [this.#plan, this.#charset, this.#file] = [plan, charset, file];
    const cursor = (this.#cursor = new Cursor(plan.options));
    const layoutOf = (areas: readonly Area[]): Layout => {
      const full = endOf(areas);
      let follow: (() => unknown) | undefined;
      const measure = (): number => {
        (follow ??= new Decoder(plan, charset, cursor, false).object(areas))();
        return cursor.lengthOf(full);
      };
      return { read: new Decoder(plan, charset, cursor).object(areas), measure, full };
    };
    const source = { origin: (line?: number) => this.#origin(line) };
    const controlOf = (name: string, record: ControlPlan | undefined, stored?: ControlState): Control | undefined =>
      record && {
        ...layoutOf(record.areas),
        check: controlCheck(name, record, source, state && { stored }),
        prefix: charset.encode(record.prefix),
      };
    this.#body = layoutOf(plan.body);
    this.header = controlOf("header record", plan.header, state?.parser.header);
    this.#trailer = controlOf("trailer", plan.trailer, state?.parser.trailer);
    this.#checks = [this.header, this.#trailer].flatMap((control) => control?.check ?? []);
    this.#framing = framingOf(plan.options, plan.length, charset, (bytes, start) => this.#measure(bytes, start));
    this.#line = state?.line ?? 1;
    this.#endLine = state?.endLine ?? Infinity;
    this.#left = state?.parser.left ?? 0;
    this.#unended = state?.unended ?? false;
  }

  /** Reads the file up to its first item. */
  async begin(): Promise<void> {
    const [file, { header }, { options, length }] = [this.#file, this, this.#plan];
    const { recordFormat = "fixed" } = options;
    // With a wrong length, every record but the first would be read from the wrong place.
    if (recordFormat === "fixed" && !file.isGzip && file.size % length !== 0) throw this.#cutShort(file.size);
    if (recordFormat === "lines") {
      await file.fillTo(UTF_8_MARK.length);
      checkMark(file.pending, this.#origin(), this.#charset.name);
      if (file.pending.subarray(0, UTF_8_MARK.length).equals(UTF_8_MARK)) file.consume(UTF_8_MARK.length);
    }
    await this.#checkFormat();
    if (!header) return;
    const { bounds, frame } = await this.#nextFrames(1);
    const [start = 0, end = 0] = bounds;
    this.#load(file.pending.subarray(0, frame.next));
    if (!startsWith(file.pending, start, end, header.prefix)) throw header.check.missing();
    this.#readControl(header, start, end, this.#line);
    this.#consume(frame, 1);
  }

  /** Refuses a file whose framing would pass for the text of its records, and shift them. */
  async #checkFormat(): Promise<void> {
    const [file, { items, options, length }] = [this.#file, this.#plan];
    const { recordFormat = "fixed", rdw } = options;
    const binary = items.filter(({ storage }) => storage && !isCharacters(storage));
    const refuse = (sign: string, format: string): never => {
      throw malformedFile(this.#origin(), `${sign}. Set \`recordFormat: "${format}"\`.`);
    };
    if (recordFormat === "fixed" && binary.length === 0) {
      await file.fillTo(2 * (length + 2));
      if (startsWithLines(file.pending, length, this.#charset)) refuse("a line end follows each record", "lines");
    }
    // A record may well start with its own length, but then in a binary field.
    if (recordFormat === "variable" && !rdw && binary.every(({ offset }) => offset > 0)) {
      await file.fillTo(MAX_DESCRIBED);
      if (startsWithBlock(file.pending)) refuse("the record is a block of other records", "blocked");
    }
  }

  async resume(): Promise<void> {
    if (!this.#unended) return;
    await this.#file.fillTo(1);
    if (this.#file.pending.length > 0)
      throw consumedInputChanged(`Line ${this.#line - 1} of ${this.#file.path} has grown since it was read.`);
  }

  read(limit: number): Awaitable<Batch<Item> | null> {
    if (this.#line >= this.#endLine) return null;
    return after(this.#nextFrames(Math.min(limit, this.#endLine - this.#line)), ({ bounds, frame }) => {
      if (bounds.length === 0) {
        for (const check of this.#checks) check.verify();
        return null;
      }
      const batch = this.#decode(bounds, frame);
      this.#consume(frame, bounds.length / 2);
      return batch.records.length > 0 ? batch : this.read(limit);
    });
  }

  state(): LineState<RecordsState> {
    const [header, trailer] = [this.header?.check.state(), this.#trailer?.check.state()];
    return {
      line: this.#line,
      newline: "\n",
      ...(this.#unended && { unended: true }),
      ...(this.#endLine < Infinity && { endLine: this.#endLine }),
      parser: { left: this.#left, ...(header && { header }), ...(trailer && { trailer }) },
    };
  }

  /** An offset is passed only between blocks, since a part cannot know how much is left of one. */
  async passOver({ offset = Infinity, line = Infinity }, signal: AbortSignal): Promise<boolean> {
    for (;;) {
      signal.throwIfAborted();
      const isThere = this.#line >= line || (this.#file.offset >= offset && this.#left === 0);
      const { bounds, frame } = await this.#nextFrames(isThere ? 1 : line - this.#line, offset - this.#file.offset);
      if (bounds.length === 0 || isThere) return bounds.length > 0;
      this.#consume(frame, bounds.length / 2);
    }
  }

  /** The start and the end of each of the next records, in the pending bytes. There are none only at the file's end. */
  #nextFrames(limit: number, until = Infinity): Awaitable<{ bounds: number[]; frame: Frame }> {
    const { pending, ended } = this.#file;
    const frame = firstFrame(this.#left);
    const bounds: number[] = [];
    try {
      while (bounds.length < 2 * limit && frame.next < BATCH_BYTES && this.#framing.advance(pending, frame, ended)) {
        bounds.push(frame.start, frame.end);
        if (frame.next >= until && frame.left === 0) break;
      }
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      // Otherwise it is met again, once the records before it have been read.
      if (bounds.length === 0) throw malformedFile(this.#origin(), `${error.message} No later record can be found.`);
    }
    if (bounds.length > 0) return { bounds, frame };
    if (!ended) return this.#file.fill().then(() => this.#nextFrames(limit, until));
    if (pending.length > 0 || this.#left > 0) throw this.#cutShort(this.#file.offset + pending.length);
    return { bounds, frame };
  }

  #consume({ next, left, isUnended }: Frame, count: number): void {
    this.#file.consume(next);
    this.#line += count;
    this.#left = left;
    this.#unended = isUnended;
  }

  #decode(bounds: readonly number[], { next: length, isUnended }: Frame): Batch<Item> {
    const [bytes, first, trailer, checks] = [this.#file.pending, this.#line, this.#trailer, this.#checks];
    const text = this.#load(bytes.subarray(0, length));
    const origin = (index: number): Origin => {
      const record = this.#charset.fromLatin1(text.slice(bounds[2 * index], bounds[2 * index + 1]));
      return this.#originOf(record, first + index);
    };
    const [cursor, body, header] = [this.#cursor, this.#body, this.header];
    const isFixed = (this.#plan.options.recordFormat ?? "fixed") === "fixed";
    const records: (Item | Unreadable)[] = [];
    for (let index = 0; 2 * index < bounds.length; index++) {
      const start = bounds[2 * index] as number;
      const end = bounds[2 * index + 1] as number;
      if (trailer?.check.found)
        throw malformedFile(
          origin(index),
          `a record follows the trailer, which is record ${trailer.check.found.line}.`,
        );
      if (trailer && startsWith(bytes, start, end, trailer.prefix)) {
        this.#readControl(trailer, start, end, first + index);
        continue;
      }
      if (header && startsWith(bytes, start, end, header.prefix))
        header.check.refuseSecond(origin(index), () => this.#readRecord(header, start, end));
      let item: Item;
      try {
        cursor.begin(start, end);
        // Only the other formats have lengths to check.
        item = isFixed ? body.read() : this.#readRecord(body, start, end);
        if (isUnended && end === length && end - start < cursor.lengthOf(body.full))
          throw new BadValue("The last line is short, and has no line end. If the file is not cut short, add one.");
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        for (const check of checks) check.addUnreadable();
        records.push(new Unreadable(new ParseError(error.message, { origin: origin(index) })));
        continue;
      }
      if (checks.length > 0) addToTotals(checks, item, this.#origin(first + index));
      records.push(item);
    }
    return { records, origin };
  }

  /** Gives the cursor these bytes, and returns their text. */
  #load(bytes: Buffer): string {
    this.#cursor.load(sourceOf(bytes, this.#charset));
    return this.#cursor.text;
  }

  #readRecord(layout: Layout, start: number, end: number): Item {
    const cursor = this.#cursor;
    const { length, options } = this.#plan;
    if (end - start > length) {
      const advice = "If the copybook leaves the rest out, set `recordLength`.";
      throw new BadValue(`The record is ${end - start} bytes long, and can be at most ${length}. ${advice}`);
    }
    if (end - start < length && options.recordFormat === "lines") return this.#readShortLine(layout, start, end);
    cursor.begin(start, end);
    const item = layout.read();
    const isDescribed = options.recordFormat === "variable" || options.recordFormat === "blocked";
    if (!isDescribed || options.occurs === "full" || options.recordLength) return item;
    const own = cursor.lengthOf(layout.full);
    // Without `occurs`, a table at the record's end may have kept its size. Any other surplus is entries that would be lost.
    const isFull = options.occurs === undefined && end - start >= own + cursor.start - cursor.base;
    if (end - start <= own || isFull) return item;
    throw new BadValue(`The record is ${end - start} bytes long, and its counters make it ${own}. Check \`occurs\`.`);
  }

  /** COBOL drops the spaces at the end of a line when it writes, and puts them back when it reads. */
  #readShortLine(layout: Layout, start: number, end: number): Item {
    const { bytes, text, view } = this.#cursor;
    const { length } = this.#plan;
    this.#load(padded(bytes.subarray(start, end), length, this.#charset));
    try {
      return this.#readRecord(layout, 0, length);
    } finally {
      this.#cursor.load({ bytes, text, view });
    }
  }

  #readControl(control: Control, start: number, end: number, line: number): void {
    const origin = this.#originOf(this.#cursor.bytes.subarray(start, end), line);
    control.check.read(origin, () => this.#readRecord(control, start, end));
  }

  /** The length of a record that nothing frames. */
  #measure(bytes: Buffer, start: number): number | undefined {
    const [{ header }, trailer] = [this, this.#trailer];
    const some = bytes.subarray(start, start + this.#plan.length);
    if (some.length < this.#plan.length && !this.#file.ended) return undefined;
    const isTrailer = trailer && startsWith(some, 0, some.length, trailer.prefix);
    const layout = header && !header.check.found ? header : isTrailer ? trailer : this.#body;
    this.#load(some);
    this.#cursor.begin(0, some.length);
    try {
      return layout.measure();
    } catch (error) {
      if (error instanceof ShortRecord) return undefined;
      throw error;
    }
  }

  #origin(line = this.#line): Origin {
    return { source: this.#file.path, line };
  }

  /** The record's text is its bytes in hexadecimal, framed so that any such records in a row are a file like this one. */
  #originOf(record: Buffer, line: number): Origin {
    const framed = this.#framing.wrap(record);
    const raw = (this.#plan.options.recordFormat === "blocked" ? blockOf(framed) : framed)
      .toString("hex")
      .toUpperCase();
    return { source: this.#file.path, line, raw, encoding: this.#charset.name, spelling: AS_HEX };
  }

  #cutShort(size: number): Error {
    const { length, options } = this.#plan;
    if ((options.recordFormat ?? "fixed") !== "fixed")
      return malformedFile(this.#origin(), "the file ends inside this record or its block. It may be cut short.");
    return malformedFile(
      { source: this.#file.path },
      `its ${size} bytes are no whole number of records of ${length}. It may be cut short, or have another copybook. If ` +
        "its records have descriptor words or line ends, set `recordFormat`. If they are longer, set `recordLength`.",
    );
  }
}

function startsWith(bytes: Buffer, start: number, end: number, prefix: Buffer): boolean {
  return prefix.compare(bytes, start, Math.min(end, start + prefix.length)) === 0;
}
