import type { Origin } from "../../errors/errors.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { checkCount } from "../../values/option-checks.ts";
import { asciiSample } from "../ebcdic.ts";
import {
  checkMark,
  consumedInputChanged,
  malformedFile,
  MAX_RECORD_SIZE,
  recordTooLarge,
  wrongEncoding,
} from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { loadDecoding, UTF_8, UTF_8_MARK, type Decoding } from "../text-encoding.ts";
import { PIECE, type ByteLines } from "./byte-lines.ts";
import { LineEnds, RecordEnds, type Newline, type RecordEnd } from "./line-ends.ts";

export interface TextOptions {
  /** A name from the WHATWG Encoding Standard, or an EBCDIC code page such as `"ibm037"`. The default is UTF-8. */
  readonly encoding?: string | undefined;
  /** The most bytes that one record may take. The default is 16 MiB. */
  readonly maxRecordSize?: number | undefined;
}

export interface TextInputOptions extends TextOptions {
  /** For a format whose files may have no line ends. Each record of such a file then counts as a line. */
  readonly recordEnd?: (encoding: string) => RecordEnd | undefined;
}

export interface TextState {
  /** The number of the next line. */
  readonly line: number;
  readonly newline: Newline;
  /** Set if the last line consumed had no line end. */
  readonly unended?: true;
  /** Set if no line ends stand between the records. */
  readonly unbroken?: true;
  /** Set in a part of a file: the first line that is not the part's. */
  readonly endLine?: number | undefined;
}

/** Each line of a group is an object in memory, so short ones must be limited by their number too. */
const MAX_RECORD_LINES = 500_000;

/**
 * A file as a window of whole, decoded lines. A parser takes records from {@link text} at {@link at}, and moves
 * {@link at} and {@link line} past them. The byte position follows by counting line ends, never by encoding text again.
 *
 * Between two records a scanner may take others from the same bytes. What it passes over is never decoded.
 */
export class TextInput {
  /** Whole lines, each with its {@link newline}, which the file's last line is given if it has none. */
  text = "";
  at = 0;
  /** The number of the line that starts at {@link at}. */
  line: number;
  /** A carriage return may stand before a line feed, and then belongs to the line end. */
  readonly newline: Newline;
  /** No record starts at this line or after it. A parser may look past it, and so judges a record as a whole read does. */
  readonly endLine: number;
  readonly maxRecordSize: number;
  readonly #file: InputFile;
  readonly #decoding: Decoding;
  readonly #ends: LineEnds | RecordEnds;
  /** How many of the file's pending bytes are decoded, and how many after those are known to hold no line end. */
  #decoded = 0;
  #searched = 0;
  #consumedLine: number;
  /** The line at which a scanner last stopped, and its offset in the file. */
  #scannedLine = 0;
  #scannedOffset = 0;
  #unended: boolean;

  private constructor(
    file: InputFile,
    decoding: Decoding,
    ends: LineEnds | RecordEnds,
    state: TextState,
    maxRecordSize = MAX_RECORD_SIZE,
  ) {
    this.#file = file;
    this.#decoding = decoding;
    this.#ends = ends;
    this.line = this.#consumedLine = state.line;
    this.newline = state.newline;
    this.endLine = state.endLine ?? Infinity;
    this.#unended = state.unended ?? false;
    this.maxRecordSize = maxRecordSize;
  }

  static async open(file: InputFile, state: TextState | undefined, options: TextInputOptions): Promise<TextInput> {
    checkCount(options.maxRecordSize, "maxRecordSize");
    const decoding = await loadDecoding(options.encoding);
    await file.fillTo(state ? 8 : PIECE);
    const sample = file.pending.subarray(0, PIECE);
    if (!state) checkMark(sample, { source: file.path, line: 1 }, decoding.name);
    const start = state ?? { line: 1, newline: LineEnds.usedIn(sample, decoding.name) };
    const recordEnd = options.recordEnd?.(decoding.name);
    const byLength = recordEnd && new RecordEnds(recordEnd);
    const mark = !state && sample.subarray(0, 3).equals(UTF_8_MARK) ? 3 : 0;
    const isUnbroken =
      byLength && (state ? state.unbroken : byLength.areUsedIn(asciiSample(sample.subarray(mark), decoding.name)));
    if (isUnbroken) file.consume(mark);
    const ends = isUnbroken ? byLength : new LineEnds(start.newline, decoding.name);
    const input = new TextInput(file, decoding, ends, start, options.maxRecordSize);
    if (state?.unended && file.pending.length > 0) input.#endLastLine();
    return input;
  }

  get encoding(): string {
    return this.#decoding.name;
  }

  get isUnbroken(): boolean {
    return this.#ends instanceof RecordEnds;
  }

  /** Whether {@link text} holds all that is left of the file. */
  get ended(): boolean {
    return this.#file.ended && this.#decoded === this.#file.pending.length;
  }

  /** Drops the text before {@link at} and adds at least one line, unless the file has {@link ended}. */
  more(): Awaitable<void> {
    return this.#decodeMore() ? undefined : this.#fillAndDecode();
  }

  /** Whether its lines can be scanned as {@link ByteLines}. */
  get isScannable(): boolean {
    return this.encoding === UTF_8 && this.newline === "\n" && !this.isUnbroken;
  }

  /** Puts `lines` at {@link line}. False if the bytes in hand do not have that line whole, or it has to be decoded. */
  lend(lines: ByteLines): boolean {
    if (lines.skipTo(this.line)) return true;
    if (lines.hasInvalid) return false;
    this.consume();
    const { pending, offset } = this.#file;
    // The first line may have a byte order mark. No record within the piece can be too large.
    return offset > 0 && lines.load(pending.subarray(0, Math.min(PIECE, this.maxRecordSize)), offset, this.line);
  }

  /** Moves past what has been scanned in `lines`. */
  follow({ line, offset, at }: ByteLines): void {
    if (line <= this.line) return;
    this.skipWithin(this.text.length, line);
    this.line = this.#scannedLine = line;
    this.#scannedOffset = offset + at;
    if (this.at < this.text.length) return;
    this.#decoded = this.#scannedOffset - this.#file.offset;
    this.#searched = 0;
  }

  /** Whether a record that runs on past the bytes in hand may yet be scanned, once the file has been filled. */
  get isShortOfBytes(): boolean {
    const { ended, pending } = this.#file;
    return !ended && this.at === this.text.length && pending.length < Math.min(PIECE, this.maxRecordSize);
  }

  /** The lines in the first 64 KiB from {@link at}: the same text, however the file is buffered. */
  async sample(): Promise<string> {
    for (;;) {
      const end = this.text.indexOf(this.newline, this.at + PIECE);
      if (end >= 0 || this.ended) return this.text.slice(this.at, end >= 0 ? end + 1 : undefined);
      await this.more();
    }
  }

  /** Where the line whose {@link newline} is at `end` stops, without its carriage returns. */
  contentEnd(start: number, end: number, text = this.text): number {
    while (end > start && text.charCodeAt(end - 1) === 13) end--;
    return end;
  }

  /** The line at {@link at}. There must be one in {@link text}. */
  peekLine(): string {
    return this.text.slice(this.at, this.contentEnd(this.at, this.text.indexOf(this.newline, this.at)));
  }

  /** Goes back to the start of a record that runs on past {@link text}, to parse it again when there is more. */
  rewind(at: number, line: number): void {
    this.checkRecordSize(this.text.length, at, line);
    [this.at, this.line] = [at, line];
  }

  /** Refuses a record of several lines that is too large. Each line by itself has been checked already. */
  checkRecordSize(end: number, start = this.at, line = this.line, hint?: string): void {
    if (end - start > this.maxRecordSize) throw recordTooLarge(this.origin(line), this.maxRecordSize, hint);
    if (this.line - line <= MAX_RECORD_LINES) return;
    throw malformedFile(this.origin(line), `the record has more than the limit of ${MAX_RECORD_LINES} lines.`);
  }

  /** Moves past the next line and returns it. There must be one in {@link text}. */
  takeLine(): string {
    const start = this.at;
    const end = this.text.indexOf(this.newline, start);
    this.at = end + 1;
    this.line++;
    return this.text.slice(start, this.contentEnd(start, end));
  }

  /** Passes over the lines that start before the index `end` and before `line`. */
  skipWithin(end: number, line: number): void {
    const { text, newline } = this;
    let { at, line: next } = this;
    for (; at < end && next < line; next++) at = text.indexOf(newline, at) + 1;
    [this.at, this.line] = [at, next];
  }

  /** Passes over the lines before `line`, or all if there are fewer. */
  async skipTo(line: number): Promise<void> {
    while (this.line < line && !(this.ended && this.at === this.text.length)) {
      if (this.at < this.text.length) this.skipWithin(this.text.length, line);
      else await this.more();
    }
  }

  /** Moves the file's position up to {@link line}. */
  consume(): void {
    const bytes = this.#file.pending;
    let length = 0;
    // With all the text taken there is nothing to count, unless its last line may have no end.
    if (this.at === this.text.length && !this.ended) [length, this.#consumedLine] = [this.#decoded, this.line];
    if (this.#consumedLine < this.#scannedLine)
      [length, this.#consumedLine] = [this.#scannedOffset - this.#file.offset, this.#scannedLine];
    for (; this.#consumedLine < this.line; this.#consumedLine++) {
      length = this.#ends.after(bytes, length);
      if (length < 0) [length, this.#unended] = [bytes.length, true];
    }
    this.#file.consume(length);
    this.#decoded -= length;
  }

  state(): TextState {
    return {
      line: this.#consumedLine,
      newline: this.newline,
      ...(this.#unended && { unended: true }),
      ...(this.isUnbroken && { unbroken: true }),
      ...(this.endLine < Infinity && { endLine: this.endLine }),
    };
  }

  origin(line = this.line): Origin {
    const { name } = this.#decoding;
    return name === UTF_8 ? { source: this.#file.path, line } : { source: this.#file.path, line, encoding: name };
  }

  async #fillAndDecode(): Promise<void> {
    do await this.#file.fill();
    while (!this.#decodeMore());
  }

  /** Returns false if it needs more bytes. */
  #decodeMore(): boolean {
    if (this.ended) return true;
    // Parsed lines are released now, not at the batch's end, so that a long run of empty lines cannot fill memory.
    this.consume();
    const bytes = this.#file.pending.subarray(this.#decoded);
    const kept = this.text.slice(this.at);
    // The piece grows with a record that spans many, so that parsing it again after each takes linear time in all.
    const growth = Math.min(kept.length, this.maxRecordSize - kept.length + PIECE);
    if (growth > PIECE && bytes.length < growth && !this.#file.ended) return false;
    const piece = Math.min(Math.max(PIECE, growth), this.maxRecordSize);
    let length = this.#searched > 0 ? -1 : this.#ends.afterLast(bytes.subarray(0, piece));
    if (length < 0) length = this.#ends.after(bytes, this.#searched);
    if ((length < 0 ? bytes.length : length) > Math.max(piece, this.maxRecordSize + this.#ends.longest)) {
      // EBCDIC has no line end that UTF-8 knows. The last character of the sample may have been cut.
      const isForeign = this.encoding === UTF_8 && bytes.toString("utf8", 0, 1024).slice(0, -1).includes("\uFFFD");
      throw isForeign
        ? wrongEncoding(this.#nextOrigin(), UTF_8)
        : recordTooLarge(this.#nextOrigin(), this.maxRecordSize);
    }
    if (length < 0 && !this.#file.ended) {
      if (!this.isUnbroken) this.#searched = bytes.length - (bytes.length % 2);
      return false;
    }
    const isFirst = this.#file.offset + this.#decoded === 0;
    let text = this.#decode(length < 0 ? bytes : bytes.subarray(0, length));
    if (isFirst) text = this.#withoutMark(text);
    // DOS ended a file with a control-Z.
    if (length < 0) text = (text.endsWith("\x1a") ? text.slice(0, -1) : text) + this.newline;
    this.text = kept === "" ? text : [kept, text].join("");
    this.at = this.#searched = 0;
    return true;
  }

  /** Decodes all of `bytes`, or the lines before the first that is not valid, so that the error comes in its turn. */
  #decode(bytes: Buffer): string {
    if (this.isUnbroken && this.#ends.after(bytes, 0) > 0) return this.#decodeRecords(bytes);
    let length = bytes.length;
    let text = this.#tryDecode(bytes);
    if (text === undefined) {
      length = 0;
      for (let end; (end = this.#ends.after(bytes, length)) > 0; length = end) {
        if (this.#tryDecode(bytes.subarray(length, end)) === undefined) break;
      }
      if (length === 0) throw wrongEncoding(this.#nextOrigin(), this.#decoding.name);
      text = this.#decoding.decode(bytes.subarray(0, length));
    }
    this.#decoded += length;
    return text;
  }

  /** As {@link #decode}, for whole records that are each given a line end. */
  #decodeRecords(bytes: Buffer): string {
    const records: string[] = [];
    let length = 0;
    for (let end; (end = this.#ends.after(bytes, length)) > 0; length = end) {
      const record = this.#tryDecode(bytes.subarray(length, end));
      if (record !== undefined && !/[\r\n]/.test(record)) records.push(record, this.newline);
      else if (length > 0) break;
      else if (record === undefined) throw wrongEncoding(this.#nextOrigin(), this.encoding);
      else
        throw malformedFile(
          this.#nextOrigin(),
          "this record holds a line end, though none stands between those before it. One of them may be of the wrong length.",
        );
    }
    this.#decoded += length;
    return records.join("");
  }

  #tryDecode(bytes: Buffer): string | undefined {
    try {
      return this.#decoding.decode(bytes);
    } catch {
      return undefined;
    }
  }

  #withoutMark(text: string): string {
    // This is what UTF-16 looks like when it is decoded, without an error, as another encoding.
    if (/^(\0.\0|.\0.\0|ÿþ|þÿ)/s.test(text)) throw wrongEncoding(this.origin(1), this.#decoding.name);
    return text.startsWith("\uFEFF") ? text.slice(1) : text;
  }

  /** The origin of the first line that is not decoded yet. */
  #nextOrigin(): Origin {
    return this.origin(this.line + this.text.slice(this.at).split(this.newline).length - 1);
  }

  /** The file has grown after a last line with no end. That is harmless only if the line itself has not. */
  #endLastLine(): void {
    const length = this.#ends.after(this.#file.pending, 0);
    if (length < 0 || !/^[\r\n]+$/.test(this.#tryDecode(this.#file.pending.subarray(0, length)) ?? "")) {
      throw consumedInputChanged(`Line ${this.line - 1} of ${this.#file.path} has grown since it was read.`);
    }
    this.#file.consume(length);
    this.#unended = false;
  }
}
