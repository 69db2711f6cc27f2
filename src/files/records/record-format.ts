import type { StepScope } from "../../domain/scope.ts";
import { JobDefinitionError, messageOf } from "../../errors/errors.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import { checkCount } from "../../values/option-checks.ts";
import { malformedFile } from "../input/input-errors.ts";
import { lineFormat, NEEDS_MORE, NO_RECORD, type LineFormat, type LineParser } from "../lines/line-format.ts";
import type { TextInput, TextInputOptions, TextOptions } from "../lines/text-input.ts";
import {
  checkControlRecords,
  checkTypes,
  typedRecords,
  type ControlOptions,
  type ControlRecord,
  type LineClassifier,
  type RecordSyntax,
  type TypeOptions,
} from "./record-layout.ts";
import { ControlCheck, type ControlState } from "./totals.ts";

/** What the readers of CSV, fixed width and regex lines all take. `Record` is what their control totals are given. */
export interface RecordOptions<Record> extends TextOptions, ControlOptions<Record> {
  /** How many lines to pass over first. */
  readonly skipLines?: number | undefined;
  /** Lines that are no records, such as comments or filler. */
  readonly ignore?: RegExp | undefined;
}

/** One format's part in reading a file of records. */
export interface RecordDialect<Layout> {
  readonly syntax: RecordSyntax;
  /** The parser of a file with one type of record. Without a stored layout, the input stands at the first of them. */
  open(layout: Layout | undefined, classifier: LineClassifier): Awaitable<LineParser<unknown, Layout>>;
}

interface RecordState<Layout> {
  readonly layout?: Layout | undefined;
  readonly header?: ControlState;
  readonly trailer?: ControlState;
}

type Options = RecordOptions<never> & TypeOptions & TextInputOptions;

/** Adds to a format what files of records share: lines to pass over, record types, and header and trailer records. */
export function recordFormat<Layout>(
  kind: string,
  options: Options,
  dialectOf: (input: TextInput, scope: StepScope) => Awaitable<RecordDialect<Layout>>,
): LineFormat<unknown, RecordState<Layout>> {
  checkCount(options.skipLines, "skipLines", 0);
  checkControlRecords(options);
  checkTypes(options);
  const format = lineFormat<unknown, RecordState<Layout>>(kind, options, async (input, stored, scope) => {
    const dialect = await dialectOf(input, scope);
    const file = new RecordFile<Layout>(input, dialect.syntax, options, stored);
    if (!stored) await input.skipTo((options.skipLines ?? 0) + 1);
    const headerValues = await file.readHeaderRecord();
    if (headerValues) scope.context.set("headerRecord", headerValues);
    if (options.types) {
      const next = typedRecords(input, dialect.syntax, options, file);
      const singleLinesEnd = (stop: number): number => (options.groupFrom ? 0 : dialect.syntax.singleLinesEnd(stop));
      file.use({ next, singleLinesEnd, state: () => undefined });
    } else if (stored?.layout !== undefined || (await file.reachRecords()))
      file.use(await dialect.open(stored?.layout, file));
    return file;
  });
  const control = options.trailer ? "`trailer`" : options.headerRecord?.totals && "`headerRecord` with `totals`";
  if (!control) return format;
  const indivisible =
    `its ${control} is checked against the whole file, which no part sees. Check that first with checkFile(), and ` +
    "split a reader that passes over the record with `ignore`.";
  return { ...format, indivisible };
}

class RecordFile<Layout> implements LineParser<unknown, RecordState<Layout>>, LineClassifier {
  readonly #input: TextInput;
  readonly #syntax: RecordSyntax;
  readonly #skipLines: number;
  readonly #ignore: RegExp | undefined;
  readonly #header: ControlCheck | undefined;
  readonly #trailer: ControlCheck | undefined;
  readonly #checks: readonly ControlCheck[];
  #body: LineParser<unknown, Layout | undefined> | undefined;

  constructor(input: TextInput, syntax: RecordSyntax, options: Options, stored: RecordState<Layout> | undefined) {
    const check = (
      name: string,
      record: ControlRecord<never> | undefined,
      state: ControlState | undefined,
    ): ControlCheck | undefined => {
      if (record && stored && !state) {
        throw new JobDefinitionError(
          `The ${name} was added after this step began. Run the job anew with a different identifying parameter.`,
        );
      }
      // Each reader's signature gives its totals the type of its records.
      return record && new ControlCheck(name, record as ControlRecord<unknown>, input, syntax, state);
    };
    this.#input = input;
    this.#syntax = syntax;
    this.#ignore = options.ignore;
    this.#skipLines = options.skipLines ?? 0;
    this.#header = check("header record", options.headerRecord, stored?.header);
    this.#trailer = check("trailer", options.trailer, stored?.trailer);
    this.#checks = [this.#header, this.#trailer].filter((each) => each !== undefined);
  }

  /** The header for rejects. It has a blank line for each of `skipLines`, or reading them again would skip real lines. */
  get header(): string | undefined {
    const header = this.#body?.header;
    if (this.#skipLines === 0) return header;
    return "\n".repeat(this.#skipLines - 1) + (header === undefined ? "" : `\n${header}`);
  }

  use(body: LineParser<unknown, Layout | undefined>): void {
    this.#body = body;
  }

  isFiller(line: string): boolean {
    return this.#syntax.isBlank(line) || this.#isIgnored(line);
  }

  isTrailer(line: string): boolean {
    return this.#trailer?.starts(line) ?? false;
  }

  /** Reads the header record if one is due, and returns its values. */
  async readHeaderRecord(): Promise<unknown> {
    const header = this.#header;
    if (header && !header.found) {
      if (!(await this.#passFiller()) || !header.starts(this.#input.peekLine())) throw header.missing();
      while (header.read() === NEEDS_MORE) await this.#input.more();
    }
    return header?.found?.values;
  }

  /** Moves to the first record. False if there is none. */
  async reachRecords(): Promise<boolean> {
    return !this.#trailer?.found && (await this.#passFiller()) && !this.isTrailer(this.#input.peekLine());
  }

  next(): unknown {
    if (this.#body && !this.#ignore && this.#checks.length === 0) return this.#body.next();
    const input = this.#input;
    const line = input.peekLine();
    const trailer = this.#trailer;
    const body = trailer?.found ? undefined : this.#body;
    // Between records, only ignored lines are passed over here. The records' own parser decides what is blank.
    if (body ? this.#isIgnored(line) : this.isFiller(line)) {
      input.takeLine();
      return NO_RECORD;
    }
    if (trailer && !trailer.found && trailer.starts(line)) return trailer.read();
    if (body) return this.#counted(body);
    throw malformedFile(
      { ...input.origin(), raw: line },
      `a record follows the trailer of line ${trailer?.found?.line}. If it is filler, match it with \`ignore\`.`,
    );
  }

  singleLinesEnd(stop: number): number {
    return this.#body?.singleLinesEnd?.(stop) ?? 0;
  }

  end(): void {
    for (const check of this.#checks) check.verify();
  }

  state(): RecordState<Layout> {
    const [header, trailer] = [this.#header?.state(), this.#trailer?.state()];
    return { layout: this.#body?.state(), ...(header && { header }), ...(trailer && { trailer }) };
  }

  #isIgnored(line: string): boolean {
    // Unlike `test`, `search` keeps no place in a global pattern.
    return this.#ignore !== undefined && line.search(this.#ignore) >= 0;
  }

  #counted(body: LineParser<unknown, unknown>): unknown {
    const { line } = this.#input;
    let item: unknown;
    try {
      item = body.next();
    } catch (error) {
      if (error instanceof BadValue) for (const check of this.#checks) check.addUnreadable();
      throw error;
    }
    if (item === NO_RECORD || item === NEEDS_MORE) return item;
    try {
      for (const record of Array.isArray(item) ? item : [item]) for (const check of this.#checks) check.add(record);
    } catch (error) {
      throw malformedFile(
        this.#input.origin(line),
        `the record cannot be added to the control totals. ${messageOf(error)}`,
      );
    }
    return item;
  }

  /** Returns false at the end of the file, or of the part. */
  async #passFiller(): Promise<boolean> {
    const input = this.#input;
    while (input.line < input.endLine) {
      if (input.at < input.text.length) {
        if (!this.isFiller(input.peekLine())) return true;
        input.takeLine();
      } else if (input.ended) break;
      else await input.more();
    }
    return false;
  }
}
