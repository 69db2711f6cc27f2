import type { StepScope } from "../../domain/scope.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import { checkCount } from "../../values/option-checks.ts";
import type { RecordAlone } from "../input/file-reader.ts";
import { malformedFile } from "../input/input-errors.ts";
import { lineFormat, NEEDS_MORE, NO_RECORD, type LineFormat, type LineParser } from "../lines/line-format.ts";
import type { TextInput, TextInputOptions, TextOptions } from "../lines/text-input.ts";
import {
  checkControlRecords,
  checkTypes,
  typedRecords,
  whyIndivisible,
  withPrefix,
  type ControlOptions,
  type ControlRecord,
  type LineClassifier,
  type NextRecord,
  type RecordSyntax,
  type TypeOptions,
} from "./record-layout.ts";
import { addToTotals, controlCheck, shareHeader, type ControlCheck, type ControlState } from "./totals.ts";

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
  const advice = "Check that first with checkFile(), and split a reader that passes over the record with `ignore`.";
  const bare = { ...options, headerRecord: undefined, trailer: undefined };
  const alone = (): RecordAlone<unknown> => ({ format: recordFormat(kind, bare, dialectOf) });
  return { ...format, alone, indivisible: whyIndivisible(options, advice) };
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
  const checkOf = (name: string, record?: ControlRecord<never>, state?: ControlState): ControlCheck | undefined =>
    record && controlCheck(name, record, input, stored && { stored: state });
  const starts = ({ record }: ControlCheck, line: string): boolean => syntax.startsWith(line, record.prefix);
  const readControl = (check: ControlCheck): typeof NO_RECORD | typeof NEEDS_MORE => {
    check.read({ ...input.origin(), raw: input.peekLine() }, syntax.parser(withPrefix(check.record)));
    return check.found ? NO_RECORD : NEEDS_MORE;
  };
  const header = checkOf("header record", options.headerRecord, stored?.header);
  const trailer = checkOf("trailer", options.trailer, stored?.trailer);
  const checks = [header, trailer].filter((each) => each !== undefined);
  // Unlike `test`, `search` keeps no place in a global pattern.
  const isIgnored = (line: string): boolean => ignore !== undefined && line.search(ignore) >= 0;
  const classifier: LineClassifier = {
    isFiller: (line) => syntax.isBlank(line) || isIgnored(line),
    isTrailer: (line) => trailer !== undefined && starts(trailer, line),
  };

  if (!stored) await input.skipTo(skipLines + 1);
  if (header && !header.found) {
    if (!(await passFiller(input, classifier)) || !starts(header, input.peekLine())) throw header.missing();
    while (readControl(header) === NEEDS_MORE) await input.more();
  }
  shareHeader(header, context);

  const reachRecords = async (): Promise<boolean> =>
    !trailer?.found && (await passFiller(input, classifier)) && !classifier.isTrailer(input.peekLine());
  let parseHeader: NextRecord | undefined;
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
    spelling: body?.spelling,
    isEven: () => body?.isEven?.() ?? false,
    next() {
      if (body && !ignore && checks.length === 0) return body.next();
      const line = input.peekLine();
      const records = trailer?.found ? undefined : body;
      // Between records, only ignored lines are passed over here. The records' own parser decides what is blank.
      if (records ? isIgnored(line) : classifier.isFiller(line)) {
        input.takeLine();
        return NO_RECORD;
      }
      if (trailer && !trailer.found && starts(trailer, line)) return readControl(trailer);
      if (header && !options.types && starts(header, line)) {
        const start = { at: input.at, line: input.line };
        header.refuseSecond(
          { ...input.origin(), raw: line },
          (parseHeader ??= syntax.parser(withPrefix(header.record))),
        );
        input.rewind(start.at, start.line);
      }
      if (records) return counted(input, records, checks);
      throw malformedFile(
        { ...input.origin(), raw: line },
        `a record follows the trailer of line ${trailer?.found?.line}. If it is filler, match it with \`ignore\`.`,
      );
    },
    scanner: (lines) => (ignore || checks.length > 0 ? undefined : body?.scanner?.(lines)),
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
  for (const record of Array.isArray(item) ? item : [item]) addToTotals(checks, record, input.origin(line));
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
