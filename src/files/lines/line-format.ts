import type { StepScope } from "../../domain/scope.ts";
import { ParseError, type Origin } from "../../errors/errors.ts";
import { decodedSize, MAX_BATCH_BYTES, Unreadable } from "../../item/item-reader.ts";
import { after, type Awaitable } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import type { InputFormat, OpenFormat } from "../input/file-reader.ts";
import type { InputFile } from "../input/input-file.ts";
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
  /**
   * The index, at most `stop`, before which every line from `input.at` is sure to be a record by itself, or no record.
   * Without this, the ends of records are found by parsing them.
   */
  singleLinesEnd?(stop: number): number;
  /** Called at the end of the file, and may refuse it. */
  end?(): void;
  /** What must stand above a record for it to be read again. */
  readonly header?: string | undefined;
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

interface OpenLines<Item, State> extends OpenFormat<Item, LineState<State>> {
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

/** The text, bounds and line of each record of a batch, from which its origin is made only when it is asked for. */
class Places {
  readonly #texts: string[] = [];
  /** Each record's start, end and line. */
  readonly #places: number[] = [];
  readonly #input: TextInput;
  readonly #header: string | undefined;

  constructor(input: TextInput, header: string | undefined) {
    this.#input = input;
    this.#header = header;
  }

  /** Notes that the next record ran from `start` to where the input now stands. */
  add(start: number, line: number): void {
    this.#texts.push(this.#input.text);
    this.#places.push(start, this.#input.at - 1, line);
  }

  readonly origin = (index: number): Origin | undefined => {
    const text = this.#texts[index];
    if (text === undefined) return undefined;
    // A sort asks this of every record, and spreading objects would take longer than parsing it did.
    const start = this.#places[3 * index] ?? 0;
    const origin: { -readonly [Key in keyof Origin]: Origin[Key] } = this.#input.origin(this.#places[3 * index + 2]);
    origin.raw = text.slice(start, this.#input.contentEnd(start, this.#places[3 * index + 1] ?? 0, text));
    if (this.#header !== undefined) origin.header = this.#header;
    return origin;
  };
}

interface LineBatch<Item> {
  readonly records: (Item | Unreadable)[];
  readonly places: Places;
  /** The offset in the file at which it starts. */
  readonly start: number;
}

/** The most bytes that a character takes. */
const LONGEST = 4;

function openLines<Item, State>(
  file: InputFile,
  input: TextInput,
  parser: LineParser<Item, State>,
): OpenLines<Item, State> {
  /** Returns whether the batch is full, or has the last record of a part. */
  function parse({ records, places }: LineBatch<Item>, limit: number): boolean {
    while (records.length < limit && input.line < input.endLine) {
      const { at, line } = input;
      if (at === input.text.length) return false;
      try {
        const record = parser.next();
        if (record === NEEDS_MORE) return false;
        if (record === NO_RECORD) continue;
        places.add(at, line);
        records.push(record);
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        places.add(at, line);
        records.push(new Unreadable(new ParseError(error.message, { origin: places.origin(records.length) })));
      }
    }
    return true;
  }

  /** Fills the batch. It returns a promise only if the bytes in hand are not enough. */
  function fill(batch: LineBatch<Item>, limit: number): Awaitable<void> {
    while (!parse(batch, limit)) {
      if (input.ended && input.at === input.text.length) return parser.end?.();
      // The size is looked at once for each piece of text, so it costs a record nothing.
      input.consume();
      const { records, start } = batch;
      if (records.length > 0 && decodedSize(records, file.offset - start) >= MAX_BATCH_BYTES) return;
      const waiting = input.more();
      if (waiting) return waiting.then(() => fill(batch, limit));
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
      const batch: LineBatch<Item> = { records: [], places: new Places(input, parser.header), start: file.offset };
      return after(fill(batch, limit), () => {
        input.consume();
        return batch.records.length > 0 ? { records: batch.records, origin: batch.places.origin } : null;
      });
    },

    state: () => ({ ...input.state(), parser: parser.state() }),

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
