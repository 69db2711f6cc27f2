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
  const format = lineFormat<unknown, RecordState<Layout>>(kind, options, async (input, stored, scope) =>
    openRecords(input, await dialectOf(input, scope), options, stored, scope),
  );
  const control = options.trailer ? "`trailer`" : options.headerRecord?.totals && "`headerRecord` with `totals`";
  if (!control) return format;
  const indivisible =
    `its ${control} is checked against the whole file, which no part sees. Check that first with checkFile(), and ` +
    "split a reader that passes over the record with `ignore`.";
  return { ...format, indivisible };
}

/** Reads a file up to its first record, or goes on from `stored`, and gives the parser of the rest. */
async function openRecords<Layout>(
  input: TextInput,
  dialect: RecordDialect<Layout>,
  options: Options,
  stored: RecordState<Layout> | undefined,
  { context }: StepScope,
): Promise<LineParser<unknown, RecordState<Layout>>> {
  const { syntax } = dialect;
  const { skipLines = 0, ignore } = options;
  const checkOf = (name: string, record?: ControlRecord<never>, state?: ControlState): ControlCheck | undefined => {
    if (record && stored && !state) {
      throw new JobDefinitionError(
        `The ${name} was added after this step began. Run the job anew with a different identifying parameter.`,
      );
    }
    // Each reader's signature gives its totals the type of its records.
    return record && new ControlCheck(name, record as ControlRecord<unknown>, input, syntax, state);
  };
  const header = checkOf("header record", options.headerRecord, stored?.header);
  const trailer = checkOf("trailer", options.trailer, stored?.trailer);
  const checks = [header, trailer].filter((each) => each !== undefined);
  // Unlike `test`, `search` keeps no place in a global pattern.
  const isIgnored = (line: string): boolean => ignore !== undefined && line.search(ignore) >= 0;
  const classifier: LineClassifier = {
    isFiller: (line) => syntax.isBlank(line) || isIgnored(line),
    isTrailer: (line) => trailer?.starts(line) ?? false,
  };

  if (!stored) await input.skipTo(skipLines + 1);
  if (header && !header.found) {
    if (!(await passFiller(input, classifier)) || !header.starts(input.peekLine())) throw header.missing();
    while (header.read() === NEEDS_MORE) await input.more();
  }
  if (header?.found) context.set("headerRecord", header.found.values);

  const reachRecords = async (): Promise<boolean> =>
    !trailer?.found && (await passFiller(input, classifier)) && !classifier.isTrailer(input.peekLine());
  let body: LineParser<unknown, Layout | undefined> | undefined;
  if (options.types) {
    const next = typedRecords(input, syntax, options, classifier);
    body = {
      next,
      singleLinesEnd: (stop) => (options.groupFrom ? 0 : syntax.singleLinesEnd(stop)),
      state: () => undefined,
    };
  } else if (stored?.layout !== undefined || (await reachRecords()))
    body = await dialect.open(stored?.layout, classifier);

  return {
    header: belowSkipped(skipLines, body?.header),
    next() {
      if (body && !ignore && checks.length === 0) return body.next();
      const line = input.peekLine();
      const records = trailer?.found ? undefined : body;
      // Between records, only ignored lines are passed over here. The records' own parser decides what is blank.
      if (records ? isIgnored(line) : classifier.isFiller(line)) {
        input.takeLine();
        return NO_RECORD;
      }
      if (trailer && !trailer.found && trailer.starts(line)) return trailer.read();
      if (records) return counted(input, records, checks);
      throw malformedFile(
        { ...input.origin(), raw: line },
        `a record follows the trailer of line ${trailer?.found?.line}. If it is filler, match it with \`ignore\`.`,
      );
    },
    singleLinesEnd: (stop) => body?.singleLinesEnd?.(stop) ?? 0,
    end: () => checks.forEach((check) => check.verify()),
    state: () => ({
      layout: body?.state(),
      ...(header && { header: header.state() }),
      ...(trailer && { trailer: trailer.state() }),
    }),
  };
}

/** The header for rejects. It has a blank line for each of `skipLines`, or reading them again would skip real lines. */
function belowSkipped(skipLines: number, header: string | undefined): string | undefined {
  if (skipLines === 0) return header;
  return "\n".repeat(skipLines - 1) + (header === undefined ? "" : `\n${header}`);
}

/** Parses the next record, and adds it to the control totals. */
function counted(input: TextInput, body: LineParser<unknown, unknown>, checks: readonly ControlCheck[]): unknown {
  const { line } = input;
  let item: unknown;
  try {
    item = body.next();
  } catch (error) {
    if (error instanceof BadValue) for (const check of checks) check.addUnreadable();
    throw error;
  }
  if (item === NO_RECORD || item === NEEDS_MORE) return item;
  try {
    for (const record of Array.isArray(item) ? item : [item]) for (const check of checks) check.add(record);
  } catch (error) {
    throw malformedFile(input.origin(line), `the record cannot be added to the control totals. ${messageOf(error)}`);
  }
  return item;
}

/** Returns false at the end of the file, or of the part. */
async function passFiller(input: TextInput, classifier: LineClassifier): Promise<boolean> {
  while (input.line < input.endLine) {
    if (input.at < input.text.length) {
      if (!classifier.isFiller(input.peekLine())) return true;
      input.takeLine();
    } else if (input.ended) break;
    else await input.more();
  }
  return false;
}
