import { listTitles } from "../fields/bindings.ts";
import { isEmpty, type Cells, type Row } from "./sample-rows.ts";

export const TITLE_ADVICE =
  "If it is a title, declare `fields` or set `skipLines`. If it is the header, set `header: true`, or `headerRows` if " +
  "the header goes on below it.";

/** A number, a date or a time. */
const FIGURE = /^[^\p{L}\d]*\d[^\p{L}]*(?:T[^\p{L}]+Z?)?$/u;

/** As a program names a column, and as nobody writes a title: `first_name` or `homeCity`. */
const IDENTIFIER = /^[\p{Ll}_][\p{L}\d_]*$/u;

/** With a digit, with an @, with a capital first. */
const FORMS = [/\d/, /@/, /^\s*\p{Lu}/u];

const isWord = (cell: string): boolean => /\p{L}/u.test(cell) && !FIGURE.test(cell);
const valueCount = (cells: Cells): number => cells.filter((cell) => !isEmpty(cell)).length;

/** Why the first line of a file may be a title, if a row below it could be the header in its place. */
export function describeTitle(line: Cells, below: readonly Row[]): string | undefined {
  const table = tableIn(line, below);
  // Below a preamble as wide as the table, the header stands right above the first row with several figures.
  const lastOfWords = table.findIndex(({ cells }) => cells.filter((cell) => FIGURE.test(cell)).length > 1) - 1;
  return (
    describeRival(table, (rival, rest) => signOfTitle(line, rival, rest)) ??
    describeRival(lastOfWords > 0 ? table.slice(lastOfWords) : [], (rival, rest) => aboveFigures(line, rival, rest))
  );
}

/** The same for the first of `rows`, if it has distinct words and `signOf` gives a reason. */
function describeRival(
  [rival, ...rest]: readonly Row[],
  signOf: (rival: Row, rest: readonly Row[]) => string | undefined,
): string | undefined {
  const words = rival?.cells.filter((cell) => !isEmpty(cell)) ?? [];
  if (!rival || !words.every(isWord) || new Set(words).size < words.length) return undefined;
  if (rest.some(({ cells }) => sharesSome(cells, rival.cells))) return undefined;
  const sign = signOf(rival, rest);
  return (
    sign && `this line may be a title, since ${sign}, and ${listTitles(words)} could be the header. ${TITLE_ADVICE}`
  );
}

/** The rows from the first that is as full as any in the table. One wider row is a bad record, and two are a table. */
function tableIn(line: Cells, below: readonly Row[]): readonly Row[] {
  const [last = 0, lastButOne] = [-1, -2].map((at) => below.at(at)?.cells.length);
  const width = last === lastButOne ? last : line.length;
  const rows = below.filter(({ cells }) => cells.length === width);
  const fullest = Math.max(...rows.map(({ cells }) => valueCount(cells)));
  return fullest > valueCount(line) ? rows.slice(rows.findIndex(({ cells }) => valueCount(cells) === fullest)) : rows;
}

/** A word that comes again in its column is a value, unless its whole row does, as a header may on each page. */
function sharesSome(cells: Cells, words: Cells): boolean {
  const isSame = (cell: string, at: number): boolean => cell === words[at];
  return cells.some((cell, at) => !isEmpty(cell) && isSame(cell, at)) && !cells.every(isSame);
}

/** The words of `rival` that pass the test against the values below them. */
function wordsBy(line: Cells, rival: Row, rest: readonly Row[], test: (values: Cells, word: string) => boolean): Cells {
  return rival.cells.filter((word, at) => {
    const values = rest.map(({ cells }) => cells[at] ?? "").filter((value) => !isEmpty(value));
    return !isEmpty(word) && word !== line[at] && values.length > 1 && test(values, word);
  });
}

/** One such word alone is likelier a bad value in a record. */
function aboveFigures(line: Cells, rival: Row, rest: readonly Row[]): string | undefined {
  const words = wordsBy(line, rival, rest, (values) => values.every((value) => FIGURE.test(value)));
  return words.length > 1 ? `the words ${listTitles(words)} stand above columns of figures` : undefined;
}

function signOfTitle(line: Cells, rival: Row, rest: readonly Row[]): string | undefined {
  if (valueCount(line) < valueCount(rival.cells)) return "it has fewer values than the rows";
  const figures = aboveFigures(line, rival, rest);
  if (figures) return figures;
  if (rest.length === 0 || line.every((cell) => isEmpty(cell) || IDENTIFIER.test(cell.trim()))) return undefined;
  if (wordsBy(line, rival, rest, isUnlike).length >= Math.max(2, valueCount(line) / 2))
    return "the next row is unlike those below it";
  // A year or another whole number is a common title for a column.
  if (line.some((cell) => FIGURE.test(cell) && !/^\s*\d+\s*$/.test(cell))) return "it holds a date or an amount";
  if (line.some((cell) => /^ \p{Ll}/u.test(cell)) && !rival.cells[1]?.startsWith(" "))
    return "it reads like a sentence";
  return rival.followsEmpty && !rest[0]?.followsEmpty ? "an empty row sets it off" : undefined;
}

/** Whether the word has another form than all the values, or is none of the few that there are. */
function isUnlike(values: Cells, word: string): boolean {
  const differs = (form: RegExp): boolean => values.every((value) => form.test(value) !== form.test(word));
  return FORMS.some(differs) || new Set(values).size * 5 <= values.length;
}
