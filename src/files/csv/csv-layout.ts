import type { SourceSpelling } from "../../errors/errors.ts";
import {
  agreed,
  bindByPosition,
  describeMismatch,
  describeUnsettled,
  matchHeader,
  spelledBindings,
  spellingsByCell,
  type Binding,
  type Spellings,
} from "../fields/bindings.ts";
import { field, isNumeric, type FieldContext, type Fields } from "../fields/field.ts";
import { decimalMarkOf } from "../fields/numbers.ts";
import { columnTitles, type TitleOptions } from "../fields/titles.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { TextInput } from "../lines/text-input.ts";
import type { LineClassifier } from "../records/record-layout.ts";
import type { NullOptions } from "./empty-values.ts";
import { findHeader, recordsAmong } from "./header-search.ts";
import { headerTwinOf, type HeaderTwin, type RepeatOptions } from "./repeated-header.ts";
import {
  describeStrayQuote,
  misfitFinder,
  rowEndsOf,
  type Columns,
  type RaggedOptions,
  type RowEnds,
} from "./row-fit.ts";
import { RowSplitter, type DialectOptions } from "./row-splitter.ts";
import { filledWidth, isEmpty, isWhole, sampleRows, type Cells, type Row } from "./sample-rows.ts";
import { columnSpellings, parseSpellingLine } from "./spelling-line.ts";
import { TITLE_ADVICE } from "./title-detection.ts";

export interface LayoutOptions extends DialectOptions, NullOptions, RaggedOptions, RepeatOptions, TitleOptions {
  /** The columns to read, with their types. Without it, every column is read as text under its title. */
  readonly fields?: Fields | undefined;
  /** False if the file has no row of titles: `fields` are then taken in their order. True if its first row is that. */
  readonly header?: boolean | undefined;
}

/** What was decided from the start of the file. It is kept in the position, so that a restart and every part agree. */
export interface CsvLayout extends RowEnds {
  readonly separator: string;
  /** The header as it stands in the file. */
  readonly header?: string;
  readonly headerTwin?: HeaderTwin;
  /** Set if a space follows each separator. */
  readonly spaced?: true;
  /** Set if the file gives reason to think that the point in `1.234` groups thousands. */
  readonly doubtsPoint?: true;
  /** With `fields`: what settles values that are ambiguous by themselves, by the index of their column. */
  readonly spellings?: Spellings | undefined;
}

/** How many rows below the header are looked at. */
const SAMPLE_ROWS = 1000;

/** Decides the layout, and moves `input` past the header. */
export async function findLayout(
  input: TextInput,
  options: LayoutOptions & FieldContext,
  classifier: LineClassifier,
): Promise<CsvLayout> {
  const noted = (await input.sample()) === "" ? undefined : parseSpellingLine(input.peekLine());
  if (noted) input.takeLine();
  const declared = /^("?)sep=(.)\1[\r\n]/i.exec(await input.sample())?.[2];
  if (declared) input.takeLine();
  const given = options.separator ?? noted?.separator ?? declared;
  const { separator, header } = await findHeader(input, given, options, classifier);
  const raw = header.map((row) => row.raw).join(input.newline);
  const top = { ...input.origin(input.line + (header[0]?.linesBefore ?? 0)), ...(raw && { raw }) };
  input.at += header.at(-1)?.end ?? 0;
  input.line += header.at(-1)?.linesAfter ?? 0;

  const splitter = new RowSplitter(separator, options, input.newline);
  const sampled = recordsAmong(sampleRows(input, await input.sample(), splitter, SAMPLE_ROWS), classifier);
  const rows = sampled.filter(isWhole);
  const titles = header.map(({ cells }) => cells);
  const unused = options.fields ? [] : unusedColumns(columnTitles(titles, options), rows);
  const columns = columnsOf(titles, unused, options, input);
  const later = header.at(-1)?.raw.split(separator).slice(1) ?? [];
  const spaced = columns.total > 1 && later.length > 0 && later.every((title) => title.startsWith(" "));
  const layout: CsvLayout = {
    ...(raw && { header: raw, headerTwin: headerTwinOf(titles, rows) }),
    // Rejects are no fair sample of how their file's rows end.
    ...(noted?.separator ? { width: columns.total } : rowEndsOf(columns, rows, options.fields !== undefined)),
    ...(unused.length > 0 && { unused }),
    ...(spaced && { spaced }),
    ...(doubtsPoint(separator, columns.bindings, rows.slice(0, 100)) && { doubtsPoint: true }),
    ...layoutOf(noted),
    separator,
  };

  const misfitOf = misfitFinder(columns, layout, options);
  const faultOf = (row: Row): string | undefined =>
    isWhole(row) ? misfitOf(row.cells) : describeStrayQuote(row.raw, options);
  const fitting = rows.filter((row) => faultOf(row) === undefined);
  const unfit = noted ? undefined : describeUnfit(sampled, fitting, faultOf, options);
  if (unfit) throw malformedFile(top, unfit);
  if (!options.fields) return layout;

  const values = fitting.map(({ cells }) => cells);
  const spellings = { ...spellingsByCell(columns.bindings, values), ...layout.spellings };
  const unsettled = describeUnsettled(spelledBindings(columns.bindings, spellings), values, contextOf(layout, options));
  if (unsettled) throw malformedFile(input.origin(), unsettled);
  return { ...layout, spellings };
}

/** The columns below `header`, or those of `fields` if it has no rows. */
export function columnsOf(
  header: readonly Cells[],
  unused: readonly number[],
  options: LayoutOptions,
  input: TextInput,
): Columns {
  const { fields, nullAs } = options;
  if (header.length === 0) {
    const bindings = bindByPosition(fields ?? {});
    return { bindings, header, named: bindings.length, total: bindings.length };
  }
  const titles = columnTitles(header, options);
  const widths = { header, named: filledWidth(titles), total: titles.length };
  if (!fields) {
    const text = nullAs === undefined ? field.text() : field.text().optional();
    const all = titles.slice(0, widths.named).map((name, cell) => ({ name, field: text, cell }));
    return { ...widths, bindings: all.filter(({ cell }) => !unused.includes(cell)) };
  }
  const match = matchHeader(fields, titles);
  const problem = describeMismatch(match, titles);
  if (problem) throw malformedFile(input.origin(), problem);
  return { ...widths, bindings: match.bindings };
}

/** The columns without a title that give an item no key. One that has values, such as an index, has the empty key. */
function unusedColumns(titles: Cells, rows: readonly Row[]): number[] {
  const untitled = [...titles.slice(0, filledWidth(titles)).keys()].filter((at) => titles[at] === "");
  const keyed = untitled.find((at) => rows.some(({ cells }) => !isEmpty(cells[at])));
  return untitled.filter((at) => at !== keyed);
}

/**
 * Why the rows show that the layout is not the file's, if they do. `skip` would otherwise make rejects of a good file.
 * Titles that `fields` or an option vouch for need only one row that fits them.
 */
function describeUnfit(
  rows: readonly Row[],
  fitting: readonly Row[],
  faultOf: (row: Row) => string | undefined,
  { fields, header }: LayoutOptions,
): string | undefined {
  const isVouchedFor = fields !== undefined || header === true;
  if (rows.length - fitting.length < 2 || (isVouchedFor ? fitting.length > 0 : 2 * fitting.length >= rows.length))
    return undefined;
  const fault = rows.map(faultOf).find((each) => each !== undefined);
  const advice = isVouchedFor || !rows.some(isWhole) ? "" : ` ${TITLE_ADVICE}`;
  const subject = header === false ? "`fields` fit" : "this line fits";
  return `${subject} ${fitting.length === 0 ? "none" : `only ${fitting.length}`} of the next ${rows.length} rows.${advice} ${fault}`;
}

/** What a reject keeps of the layout: all that the file's rows showed and no option says. A row has `cells` at least. */
export function spellingOf(layout: CsvLayout, cells: number, options: LayoutOptions & FieldContext): SourceSpelling {
  const { separator, width, spaced, endsEmpty, untitled, doubtsPoint, spellings = {} } = layout;
  return {
    separator,
    ...(width > cells && { width }),
    ...(spaced && { spaced }),
    ...(endsEmpty && { endsEmpty }),
    ...(untitled && { untitled }),
    ...(doubtsPoint && options.fields && !options.decimalMark && { doubtsPoint }),
    columns: columnSpellings(spellings, options),
  };
}

/** The reverse of {@link spellingOf}. */
function layoutOf(spelling: SourceSpelling | undefined): Partial<CsvLayout> {
  if (!spelling) return {};
  const { columns = {}, ...conventions } = spelling;
  const cells = Object.entries(columns).map(([column, { decimalMark, dateOrder, doubtsPoint }]) => [
    Number(column) - 1,
    { shownMark: decimalMark, shownOrder: dateOrder, ...(doubtsPoint && { doubtsPoint }) },
  ]);
  return { ...conventions, spellings: Object.fromEntries(cells) as Spellings };
}

/** What the fields are told about the file. */
export function contextOf({ spaced, doubtsPoint }: CsvLayout, options: FieldContext): FieldContext {
  return { ...options, trim: options.trim ?? spaced, doubtsPoint };
}

function doubtsPoint(separator: string, bindings: readonly Binding[], rows: readonly Row[]): boolean {
  const numbers = bindings.filter(({ field }) => isNumeric(field));
  const marks = rows.flatMap(({ cells }) =>
    numbers.flatMap(({ cell }) => decimalMarkOf(cells[cell]?.replace(/[^\d.,]/g, "") ?? "") ?? []),
  );
  // Columns that are not read count too: a decimal comma anywhere casts doubt on every point.
  const hasCommas = separator === ";" || rows.some(({ cells }) => cells.some((cell) => /^-?[\d.]+,\d\d$/.test(cell)));
  return marks.includes(",") || (hasCommas && agreed(marks) !== ".");
}
