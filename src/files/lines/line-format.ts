import type { StepScope } from "../../domain/scope.ts";
import type { SourceSpelling } from "../../errors/errors.ts";
import { decodedSize, MAX_BATCH_BYTES } from "../../item/item-reader.ts";
import { after, type Awaitable } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import type { InputFormat, OpenFormat } from "../input/file-reader.ts";
import type { InputFile } from "../input/input-file.ts";
import type { ByteLines } from "./byte-lines.ts";
import { LineBatch } from "./line-batch.ts";
import { Scanning, type Scan } from "./scanning.ts";
import { TextInput, type TextInputOptions, type TextState } from "./text-input.ts";

/** The parser passed over something that is no record, such as an empty line. */
export const NO_RECORD = Symbol("no record");

/** The record goes on past the text in hand. The parser has not moved, and is asked again when there is more. */
export const NEEDS_MORE = Symbol("needs more");

/** Takes records from a {@link TextInput}. */
export interface LineParser<Item, State> {
  /**
   * Parses the record at `input.at`, where there is at least one line, and moves the input past it. For a bad record it
   * moves the input and then throws a {@link BadValue}. Any other error fails the step.
   */
  next(): Item | typeof NO_RECORD | typeof NEEDS_MORE;
  /** Makes the fast path of {@link next}, if any record of this file could take it. */
  readonly scanner?: ((lines: ByteLines) => Scan<Item> | undefined) | undefined;
  /**
   * The index, at most `stop`, before which every line from `input.at` is sure to be a record by itself, or no record.
   * Without this, the ends of records are found by parsing them.
   */
  singleLinesEnd?(stop: number): number;
  /** Called at the end of the file, and may refuse it. */
  end?(): void;
  /** What must stand above a record for it to be read again. */
  readonly header?: string | undefined;
  readonly spelling?: SourceSpelling | undefined;
  /** Whether each row so far has had just as many cells as the header. */
  isEven?(): boolean;
  state(): State;
}

export interface LineState<State> extends TextState {
  readonly parser: State;
}

/** For the parser of a format in which no record has more than one line. */
export const SINGLE_LINES = { singleLinesEnd: (stop: number): number => stop };

/** A format whose records are one or more whole lines. It can be opened at any record, with the state from there. */
export interface LineFormat<Item = unknown, State = unknown> extends InputFormat<Item, LineState<State>> {
  /** Why its files cannot be read in parts, or false if they can. */
  readonly indivisible: string | false;
  open(file: InputFile, state: LineState<State> | undefined, scope: StepScope): Promise<OpenLines<Item, State>>;
}

export interface OpenLines<Item, State> extends OpenFormat<Item, LineState<State>> {
  /** Consumes records, without making items of them, until `offset` or `line` is reached. False if the file has ended. */
  passOver(until: { readonly offset?: number; readonly line?: number }, signal: AbortSignal): Promise<boolean>;
}

export function isLineFormat(format: InputFormat<unknown, unknown>): format is LineFormat {
  return "indivisible" in format;
}

export function lineFormat<Item, State>(
  kind: string,
  options: TextInputOptions,
  openParser: (input: TextInput, state: State | undefined, scope: StepScope) => Awaitable<LineParser<Item, State>>,
): LineFormat<Item, State> {
  return {
    kind,
    indivisible: false,
    async open(file, state, scope) {
      const input = await TextInput.open(file, state, options);
      const parser = await openParser(input, state?.parser, scope);
      input.consume();
      return openLines(file, input, parser);
    },
  };
}

/** The most bytes that a character takes. */
const LONGEST = 4;

function openLines<Item, State>(
  file: InputFile,
  input: TextInput,
  parser: LineParser<Item, State>,
): OpenLines<Item, State> {
  const scanning = input.isScannable && parser.scanner ? Scanning.of(input, parser.scanner) : undefined;

  /** Adds records until the batch is full or has the last of a part. Before that, it returns what it lacks. */
  function parse(batch: LineBatch<Item>): "bytes" | "text" | undefined {
    while (!batch.isFull && input.line < input.endLine) {
      const scanned = scanning?.addTo(batch);
      if (scanned === "lacks bytes") return "bytes";
      if (scanned === "done") {
        if (!batch.isFull && isLarge(batch)) break;
        continue;
      }
      const { text, at, line } = input;
      if (at === text.length) return "text";
      try {
        const record = parser.next();
        if (record === NEEDS_MORE) return "text";
        if (record !== NO_RECORD) batch.add(record, text, at, input.at, line);
      } catch (error) {
        batch.addUnreadable(error, text, at, input.at, line);
      }
    }
    return undefined;
  }

  /** The size is looked at once for each piece, so it costs a record nothing. */
  function isLarge({ records, start }: LineBatch<Item>): boolean {
    input.consume();
    return records.length > 0 && decodedSize(records, file.offset - start) >= MAX_BATCH_BYTES;
  }

  /** Fills the batch. It returns a promise only if the bytes in hand are not enough. */
  function fill(batch: LineBatch<Item>): Awaitable<void> {
    for (let lack; (lack = parse(batch));) {
      if (input.ended && input.at === input.text.length) return parser.end?.();
      if (isLarge(batch)) return;
      const waiting = lack === "bytes" ? file.fill() : input.more();
      if (waiting) return waiting.then(() => fill(batch));
    }
  }

  /** Passes over the records that start before the index `stop` and before `line`. False if one needs more text. */
  function skim(stop: number, line: number): boolean {
    for (;;) {
      input.skipWithin(parser.singleLinesEnd?.(stop) ?? 0, line);
      if (input.at >= stop || input.line >= line) return true;
      try {
        if (parser.next() === NEEDS_MORE) return false;
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
      }
    }
  }

  return {
    read(limit) {
      const batch = new LineBatch<Item>(input, parser, file.offset, limit);
      return after(fill(batch), () => {
        input.consume();
        return batch.records.length > 0 ? { records: batch.records, origin: batch.places.origins() } : null;
      });
    },

    state: () => Object.assign(input.state(), { parser: parser.state() }),

    async passOver({ offset = Infinity, line = Infinity }, signal) {
      for (;;) {
        signal.throwIfAborted();
        input.consume();
        const left = offset - file.offset;
        if (input.at < input.text.length) {
          if (left <= 0 || input.line >= line) return true;
          const stop = Math.min(input.text.length, input.at + Math.ceil(left / LONGEST));
          if (skim(stop, line)) continue;
        } else if (input.ended) {
          parser.end?.();
          return false;
        }
        await input.more();
      }
    },
  };
}
