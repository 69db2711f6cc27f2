import { isNumeric, type FieldContext, type Fields } from "../fields/field.ts";
import {
  bindByPosition,
  describeMismatch,
  describeRepeatedTitles,
  describeUnsettled,
  matchHeader,
  spelledBindings,
  spellingsShown,
  type Binding,
  type ShownSpelling,
  type Spellings,
} from "../fields/bindings.ts";
import { decimalMarkOf } from "../fields/numbers.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { TextInput } from "../lines/text-input.ts";
import { notedSpellings } from "./comma-note.ts";
import { MAX_COLUMNS, RowSplitter } from "./row-splitter.ts";
import { describeWideTitle } from "./title-detection.ts";

export interface LayoutOptions {
  /** The columns to read, with their types. Without it, every column is read as text under its title. */
  readonly fields?: Fields | undefined;
  /** One character. By default it is whichever of comma, semicolon, tab and pipe the file uses. */
  readonly separator?: string | undefined;
  /** The character around values that hold separators or line ends, or false if there is none. */
  readonly quote?: string | false | undefined;
  /** False if the file has no row of titles: `fields` are then taken in their order. True if its first row is that. */
  readonly header?: boolean | undefined;
}

/** What was decided from the start of the file. It is kept in the position, so that a restart agrees. */
export interface CsvLayout {
  readonly separator: string;
  /** The header row as it stands in the file. */
  readonly header?: string;
  /** How many values a row has. */
  readonly width: number;
  /** Set if a space follows each separator. */
  readonly spaced?: true;
  /** Set if the file gives reason to think that the point in `1.234` groups thousands. */
  readonly doubtsPoint?: true;
  /** With `fields`: what settles values that are ambiguous by themselves, by the index of their column. */
  readonly spellings?: Spellings | undefined;
}

export const SEPARATORS = [",", ";", "\t", "|"];

/** How many rows are looked at, for the header and for the habits of the rows below it. */
const SAMPLE_ROWS = 100;

interface Row {
  readonly cells: readonly string[];
  /** Where it stands in the sample, and how many lines are above it and above the next. */
  readonly start: number;
  readonly end: number;
  readonly linesBefore: number;
  readonly linesAfter: number;
  /** Whether the row right above it is empty. */
  readonly followsEmpty: boolean;
}

/** How many rows are looked at for the spelling of numbers and dates. */
const SPELLING_ROWS = 1000;

/** The sample as it parses with one separator. */
interface Candidate {
  readonly separator: string;
  readonly header: Row | undefined;
  readonly rows: readonly Row[];
  /** Compared in order. The higher, the likelier this candidate. */
  readonly scores: readonly number[];
  /** Set if the header has every one of several fields, which no other separator can better. */
  readonly isCertain?: boolean;
}

/** Decides the layout, and moves `input` past the header. */
export async function findLayout(input: TextInput, options: LayoutOptions & FieldContext): Promise<CsvLayout> {
  const noted = (await input.sample()) === "" ? undefined : notedSpellings(input.peekLine());
  if (noted) input.takeLine();
  const declared = /^("?)sep=(.)\1[\r\n]/i.exec(await input.sample())?.[2];
  if (declared) input.takeLine();
  const sample = await input.sample();
  const given = options.separator ?? declared;
  const candidates: Candidate[] = [];
  for (const separator of given === undefined ? SEPARATORS : [given]) {
    const candidate = candidateFor(sample, separator, input, options);
    candidates.push(candidate);
    if (candidate.isCertain) break;
  }
  const { separator, header, rows } = candidates.reduce((best, next) => (isLikelier(next, best) ? next : best));
  if (options.header === false) {
    const bindings = bindByPosition(options.fields ?? {});
    const rival = describeRival(separator, candidates, bindings.length);
    if (rival) throw malformedFile(input.origin(), rival);
    const conventions = conventionsOf(separator, bindings.length, bindings, rows);
    return withSpellings({ separator, ...conventions, spellings: noted }, bindings, input, options);
  }
  if (!header)
    throw malformedFile(input.origin(), "the header has no titles, or a quote that is out of place or never closed.");
  const raw = sample.slice(header.start, input.contentEnd(header.start, header.end - 1, sample));
  const match = options.fields && matchHeader(options.fields, header.cells);
  const problem = match
    ? describeMismatch(match, header.cells)
    : (describeUnfitTitles(header.cells, rows) ??
      describeLoneTitle(header, candidates, given) ??
      describeRival(separator, candidates) ??
      (options.header ? undefined : describeWideTitle(header, rows)));
  if (problem) throw malformedFile({ ...input.origin(input.line + header.linesBefore), raw }, problem);
  input.at += header.end;
  input.line += header.linesAfter;
  const [, ...later] = raw.split(separator);
  const spaced = header.cells.length > 1 && later.every((title) => title.startsWith(" "));
  const layout: CsvLayout = {
    separator,
    header: raw,
    ...conventionsOf(separator, header.cells.length, match?.bindings ?? [], rows),
    ...(spaced && { spaced }),
    ...(noted && { spellings: noted }),
  };
  return match ? withSpellings(layout, match.bindings, input, options) : layout;
}

/** Adds what the first rows show of each field's spelling. `input` stands below the header, and stays there. */
async function withSpellings(
  layout: CsvLayout,
  bindings: readonly Binding[],
  input: TextInput,
  options: LayoutOptions & FieldContext,
): Promise<CsvLayout> {
  const splitter = new RowSplitter(layout.separator, quoteOf(options), input.newline);
  const rows = rowsOf(await input.sample(), splitter, false, SPELLING_ROWS)
    .map(({ cells }) => cells)
    .filter((cells) => cells.length === layout.width);
  const shown = spellingsShown(bindings, rows);
  const spellings: Record<number, ShownSpelling> = {};
  for (const [at, { cell }] of bindings.entries()) {
    const signs = Object.entries(shown[at] ?? {}).filter(([, sign]) => sign !== undefined);
    if (signs.length > 0) spellings[cell] = { ...spellings[cell], ...Object.fromEntries(signs) };
  }
  const settled = { ...layout, spellings: { ...spellings, ...layout.spellings } };
  const problem = describeUnsettled(spelledBindings(bindings, settled.spellings), rows, contextOf(layout, options));
  if (problem) throw malformedFile(input.origin(), problem);
  return settled;
}

/** What the fields are told about the file. */
export function contextOf({ spaced, doubtsPoint }: CsvLayout, options: FieldContext): FieldContext {
  return { ...options, trim: options.trim ?? spaced, doubtsPoint };
}

export function quoteOf({ quote = '"' }: LayoutOptions): string {
  return quote || "";
}

function candidateFor(sample: string, separator: string, input: TextInput, options: LayoutOptions): Candidate {
  const { fields } = options;
  const all = rowsOf(sample, new RowSplitter(separator, quoteOf(options), input.newline), !fields);
  const shareWith = (width: number, rows: readonly Row[]): number =>
    rows.filter(({ cells }) => cells.length === width).length / (rows.length || 1);
  if (options.header === false) {
    const { length } = Object.keys(fields ?? {});
    return { separator, header: undefined, rows: all, scores: [length > 1 ? shareWith(length, all) : 0] };
  }
  let [at, found] = [0, 0];
  for (const [index, { cells }] of fields ? all.entries() : []) {
    const { bindings, missing } = matchHeader(fields ?? {}, cells);
    if (bindings.length > found) [at, found] = [index, bindings.length];
    if (missing.length === 0) break;
  }
  const [header, ...rows] = all.slice(at);
  const width = header?.cells.length ?? 0;
  // Where the first row is one value whatever the separator, it is a single column or a title, and a comma is assumed.
  const scores = [found, Math.min(width, 2), width > 1 ? shareWith(width, rows) : 0, width];
  return { separator, header, rows, scores, isCertain: found > 1 && found === Object.keys(fields ?? {}).length };
}

function isLikelier(a: Candidate, b: Candidate): boolean {
  const differences = a.scores.map((score, index) => score - (b.scores[index] ?? 0));
  return (differences.find((difference) => difference !== 0) ?? 0) > 0;
}

/** The well-formed rows that are not empty. With `needsFirst`, none if the first is not well formed. */
function rowsOf(sample: string, splitter: RowSplitter, needsFirst: boolean, limit = SAMPLE_ROWS): Row[] {
  const rows: Row[] = [];
  let followsEmpty = false;
  for (let [start, lines] = [0, 0]; start < sample.length && rows.length < limit;) {
    const isWhole = splitter.split(sample, start) === "whole";
    if (!isWhole && needsFirst && rows.length === 0) break;
    const end = isWhole ? splitter.end : sample.indexOf(splitter.newline, start) + 1;
    const place = { start, end, linesBefore: lines, linesAfter: (lines += isWhole ? splitter.lines : 1) };
    const isEmpty = isWhole && splitter.isEmptyFrom(0);
    if (isWhole && !isEmpty) rows.push({ cells: splitter.row(), followsEmpty, ...place });
    followsEmpty = isEmpty;
    start = end;
  }
  return rows;
}

/** Why these titles cannot be an item's keys, if they cannot. */
function describeUnfitTitles(cells: readonly string[], rows: readonly Row[]): string | undefined {
  if (cells.length > MAX_COLUMNS) return `the header has more than the limit of ${MAX_COLUMNS} columns.`;
  const titles = cells.slice(0, namedWidth(cells)).map((title) => title.trim());
  const advice = "If this line is not the header, declare `fields`, or set `skipLines` to pass over it.";
  const repeated = describeRepeatedTitles(titles);
  if (repeated) return `${repeated} ${advice}`;
  const isTitle =
    titles.length < cells.length && rows.length > 0 && rows.every((row) => namedWidth(row.cells) > titles.length);
  return isTitle ? `the rows have values in columns that this line gives no title. ${advice}` : undefined;
}

/** A line of one value above rows of several is a title. Read as a header, it would make each row one value. */
function describeLoneTitle(
  header: Row,
  candidates: readonly Candidate[],
  given: string | undefined,
): string | undefined {
  const isTable = ({ rows }: Candidate): boolean => rows.length > 1 && rows.every(({ cells }) => cells.length > 1);
  if (header.cells.length > 1 || given !== undefined || !candidates.some(isTable)) return undefined;
  return (
    "this line has one value and the rows below it have several. If it is a title, declare `fields` or set " +
    "`skipLines`. If the file has one column, set `separator` to a character that it does not use."
  );
}

/** Why the file is ambiguous, if commas and another separator both split every row evenly. Commas also occur in text. */
function describeRival(chosen: string, candidates: readonly Candidate[], fieldCount = 0): string | undefined {
  const fits = ({ separator, header, rows }: Candidate): boolean => {
    const width = header?.cells.length ?? fieldCount;
    const isEven = width > 1 && rows.length > 0 && rows.every(({ cells }) => cells.length === width);
    return separator !== "," && isEven && !(header ?? rows[0])?.cells.some((cell) => cell.includes('"'));
  };
  const rival = chosen === "," ? candidates.find(fits) : undefined;
  return (
    rival &&
    `both "," and ${JSON.stringify(rival.separator)} split every row evenly. Set \`separator\` to the one that is meant.`
  );
}

/** The number of cells up to the last that is not empty. */
export function namedWidth(cells: readonly string[]): number {
  return cells.findLastIndex((cell) => cell.trim() !== "") + 1;
}

function conventionsOf(
  separator: string,
  width: number,
  bindings: readonly Binding[],
  rows: readonly Row[],
): Pick<CsvLayout, "width" | "doubtsPoint"> {
  // An extra empty value in one row may come from a stray separator. In every row, it is how the file is written.
  const hasTrailingSeparator =
    rows.length > 1 && rows.every(({ cells }) => cells.length === width + 1 && cells[width] === "");
  const numbers = bindings.filter(({ field }) => isNumeric(field));
  const marks = new Set(
    rows.flatMap(({ cells }) => numbers.map(({ cell }) => decimalMarkOf(cells[cell]?.replace(/[^\d.,]/g, "") ?? ""))),
  );
  // Columns that are not read count too: a decimal comma anywhere casts doubt on every point.
  const hasCommas = separator === ";" || rows.some(({ cells }) => cells.some((cell) => /^-?[\d.]+,\d\d$/.test(cell)));
  const doubtsPoint = marks.has(",") || (hasCommas && !marks.has("."));
  return { width: hasTrailingSeparator ? width + 1 : width, ...(doubtsPoint && { doubtsPoint }) };
}
