import { describeMismatch, describeRepeatedTitles, matchHeader } from "../fields/bindings.ts";
import { columnTitles } from "../fields/titles.ts";
import { malformedFile } from "../input/input-errors.ts";
import type { TextInput } from "../lines/text-input.ts";
import type { LineClassifier } from "../records/record-layout.ts";
import type { LayoutOptions } from "./csv-layout.ts";
import { describeStrayQuote } from "./row-fit.ts";
import { MAX_COLUMNS, RowSplitter } from "./row-splitter.ts";
import { isWhole, mostOf, sampleRows, type Row } from "./sample-rows.ts";
import { describeTitle, TITLE_ADVICE } from "./title-detection.ts";

export const SEPARATORS = [",", ";", "\t", "|"];

/** How many rows are looked at. */
const SAMPLE_ROWS = 100;

export interface FoundHeader {
  readonly separator: string;
  /** The header's rows. There are none with `header: false`. */
  readonly header: readonly Row[];
}

/** The sample as it parses with one separator. */
interface Candidate extends FoundHeader {
  /** The well-formed records below the header. */
  readonly rows: readonly Row[];
  /** Compared in order. The higher, the likelier this candidate. */
  readonly scores: readonly number[];
  /** Set if the header has every one of several fields, which no other separator can better. */
  readonly isCertain?: boolean;
}

/** Finds the separator, unless it is `given`, and the header. It refuses a file that does not show them. */
export async function findHeader(
  input: TextInput,
  given: string | undefined,
  options: LayoutOptions,
  classifier: LineClassifier,
): Promise<FoundHeader> {
  const sample = await input.sample();
  const search = (searched: LayoutOptions): Candidate[] => {
    const found: Candidate[] = [];
    for (const separator of given === undefined ? SEPARATORS : [given]) {
      const rows = sampleRows(input, sample, new RowSplitter(separator, options, input.newline), SAMPLE_ROWS);
      found.push(candidateOf(separator, rows, searched, classifier));
      if (found.at(-1)?.isCertain) break;
    }
    return found;
  };
  const candidates = search(options);
  const best = likeliest(candidates);
  const [first] = best.header;
  const { fields } = options;
  let problem: string | undefined;
  if (options.header === false) problem = describeRival(best, candidates, Object.keys(fields ?? {}).length);
  else if (!first) problem = describeNoHeader(input, sample, options);
  else if (!fields) problem = describeUnfitTitles(best, candidates, options) ?? describeRival(best, candidates);
  else {
    problem = describeMissing(best, options);
    const twoRows = { ...options, headerRows: options.headerRows ?? 2 };
    if (problem && !describeMissing(likeliest(search(twoRows)), twoRows))
      problem += " Two rows together have all the titles: set `headerRows: 2`.";
  }
  if (!problem) return best;
  throw malformedFile(
    { ...input.origin(input.line + (first?.linesBefore ?? 0)), ...(first && { raw: first.raw }) },
    problem,
  );
}

/** The rows that are records: those that are not ignored, up to the trailer or to a value in which the sample ends. */
export function recordsAmong(rows: readonly Row[], classifier: LineClassifier): Row[] {
  const end = rows.findIndex(({ raw, shape }) => shape === "open" || classifier.isTrailer(raw));
  return rows.slice(0, end < 0 ? undefined : end).filter(({ raw }) => !classifier.isFiller(raw));
}

function titlesOf(header: readonly Row[], options: LayoutOptions): string[] {
  return columnTitles(
    header.map(({ cells }) => cells),
    options,
  );
}

function candidateOf(
  separator: string,
  sampled: readonly Row[],
  options: LayoutOptions,
  classifier: LineClassifier,
): Candidate {
  const { fields, headerRows = 1 } = options;
  const fieldCount = Object.keys(fields ?? {}).length;
  const all = sampled.filter(isWhole);
  const shareWith = (width: number, rows: readonly Row[]): number =>
    width > 1 ? rows.filter(({ cells }) => cells.length === width).length / (rows.length || 1) : 0;
  if (options.header === false) {
    const rows = recordsAmong(sampled, classifier).filter(isWhole);
    const ended = rows.filter(({ cells }) => cells.length > fieldCount && cells.at(-1) === "").length;
    return { separator, header: [], rows, scores: [shareWith(fieldCount, rows), fieldCount > 1 ? ended : 0] };
  }
  if (!fields && sampled[0]?.shape !== "whole") return { separator, header: [], rows: [], scores: [0, 0, 0, 0] };
  let [at, found] = [0, 0];
  for (let index = 0; fields && index <= all.length - headerRows && found < fieldCount; index++) {
    const { bindings } = matchHeader(fields, titlesOf(all.slice(index, index + headerRows), options));
    if (bindings.length > found) [at, found] = [index, bindings.length];
  }
  const header = all.slice(at, at + headerRows);
  const rows = recordsAmong(
    sampled.filter(({ end }) => end > (header.at(-1)?.end ?? 0)),
    classifier,
  ).filter(isWhole);
  const width = Math.max(0, ...header.map(({ cells }) => cells.length));
  // Where the first row is one value whatever the separator, it is a single column or a title, and a comma is assumed.
  const scores = [found, Math.min(width, 2), shareWith(width, rows), width];
  return { separator, header, rows, scores, isCertain: found > 1 && found === fieldCount };
}

function likeliest(candidates: readonly Candidate[]): Candidate {
  return candidates.reduce((best, next) => {
    const differences = next.scores.map((score, index) => score - (best.scores[index] ?? 0));
    return (differences.find((difference) => difference !== 0) ?? 0) > 0 ? next : best;
  });
}

function describeNoHeader(input: TextInput, sample: string, options: LayoutOptions): string {
  const hasText = /[^\s",;|]/.test(sample);
  return hasText
    ? `the header is unreadable. ${describeStrayQuote(input.peekLine(), options)}`
    : "the header has no titles.";
}

function describeMissing({ header }: Candidate, options: LayoutOptions): string | undefined {
  const titles = titlesOf(header, options);
  return describeMismatch(matchHeader(options.fields ?? {}, titles), titles, NUMBER_ADVICE);
}

const NUMBER_ADVICE = 'To read a second "Name" as "Name 2", set `numberTitles: true`.';

/** Why the first row's cells cannot be the items' keys, if they cannot. */
function describeUnfitTitles(
  best: Candidate,
  candidates: readonly Candidate[],
  options: LayoutOptions,
): string | undefined {
  const titles = titlesOf(best.header, options);
  if (titles.length > MAX_COLUMNS) return `the header has more than the limit of ${MAX_COLUMNS} columns.`;
  const repeated = describeRepeatedTitles(titles.filter(Boolean));
  if (repeated)
    return `${repeated} ${NUMBER_ADVICE} If this line is not the header, set \`skipLines\` to pass over it.`;
  if (options.header || options.headerRows) return undefined;
  const line = best.header[0]?.cells ?? [];
  const title = describeTitle(line, best.rows);
  if (title || titles.length > 1 || candidates.length === 1) return title;
  // A line of one value does not show the separator. Read as a header, it would make each row one value.
  const isTable = ({ rows }: Candidate): boolean =>
    (rows.length > 1 && mostOf(rows, ({ cells }) => cells.length > 1)) || describeTitle(line, rows) !== undefined;
  if (!candidates.some(isTable)) return undefined;
  return `this line has one value and the rows below it have several. ${TITLE_ADVICE}`;
}

/** Why the file is ambiguous, if commas and another separator both split every row evenly. Commas also occur in text. */
function describeRival(best: Candidate, candidates: readonly Candidate[], fieldCount = 0): string | undefined {
  const fits = ({ separator, header: [header], rows }: Candidate): boolean => {
    const width = header?.cells.length ?? fieldCount;
    const isEven = width > 1 && rows.length > 0 && rows.every(({ cells }) => cells.length === width);
    return separator !== "," && isEven && !(header ?? rows[0])?.cells.some((cell) => cell.includes('"'));
  };
  const rival = best.separator === "," ? candidates.find(fits) : undefined;
  return (
    rival &&
    `both "," and ${JSON.stringify(rival.separator)} split every row evenly. Set \`separator\` to the one that is meant.`
  );
}
