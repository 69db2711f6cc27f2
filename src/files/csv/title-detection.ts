import { listTitles } from "../fields/bindings.ts";

interface Row {
  readonly cells: readonly string[];
  readonly followsEmpty: boolean;
}

/** A number, a date or a time. */
const FIGURE = /^[^\p{L}\d]*\d[^\p{L}]*(?:T[^\p{L}]+Z?)?$/u;

/** As a program names a column, and as nobody writes a title: `first_name` or `homeCity`. */
const IDENTIFIER = /^\s*[\p{Ll}_][\p{L}\d_]*$/u;

const isEmpty = (cell = ""): boolean => cell.trim() === "";
const isWord = (cell: string): boolean => /\p{L}/u.test(cell) && !FIGURE.test(cell);
const isSpaced = (cells: readonly string[]): boolean => cells.slice(1).every((cell) => cell.startsWith(" "));

/** Why the first row may be a title although it is as wide as the table, if a row below it could be the header. */
export function describeWideTitle(first: Row, below: readonly Row[]): string | undefined {
  // Excel pads each row of a sheet to the same width, so some columns may be empty throughout.
  const used = [...first.cells.keys()].filter((at) => below.some(({ cells }) => !isEmpty(cells[at])));
  const [line = [], ...table] = [first, ...below].map(({ cells }) => used.map((at) => cells[at] ?? ""));
  // A title may have more lines, which are padded as the first is.
  const at = line.some(isEmpty) ? table.findIndex((cells) => !cells.some(isEmpty)) : 0;
  const [words = [], ...rows] = at < 0 ? [] : table.slice(at);
  if (words.length === 0 || !words.every(isWord) || new Set(words).size < words.length) return undefined;
  if (hasValueAgain(words, rows)) return undefined;
  const top = { line, words, rows };
  const hint = signInWords(top) ?? signInLine(top) ?? signInSpacing(below);
  const sign = signInFigures(top) ?? (line.every((cell) => IDENTIFIER.test(cell)) ? undefined : hint);
  return (
    sign &&
    `this line may be a title, since ${sign}. If it is, declare \`fields\` or set \`skipLines\`. ` +
      "If it is the header, set `header: true`."
  );
}

type Cells = readonly string[];

/** The top of a file: the line in doubt, the row of words that could be the header, and the rows below that. */
type Top = { readonly line: Cells; readonly words: Cells; readonly rows: readonly Cells[] };

/** A word that comes again in its column is a value, unless its whole row does, as a header may on each page. */
function hasValueAgain(words: Cells, rows: readonly Cells[]): boolean {
  const isSame = (cell: string, at: number): boolean => cell === words[at];
  return rows.some((cells) => cells.some(isSame) && !cells.every(isSame));
}

/** The words that `test` finds unlike the values in their columns, as titles are. */
function standingOut({ line, words, rows }: Top, test: (values: Cells, word: string) => boolean): string[] {
  return words.filter((word, at) => {
    const values = rows.map((cells) => cells[at] ?? "").filter((value) => !isEmpty(value));
    return word !== line[at] && values.length > 1 && test(values, word);
  });
}

function signInFigures(top: Top): string | undefined {
  const figures = standingOut(top, (values) => values.every((value) => FIGURE.test(value)));
  // One such word alone is likelier a bad value in the first record.
  if (figures.length < (top.line.every(isWord) ? 2 : 1)) return undefined;
  return `the next has words, ${listTitles(figures)}, above columns of figures`;
}

function signInWords(top: Top): string | undefined {
  const unlike = standingOut(top, (values, word) => isSpelledUnlike(values, word) || isNoneOfFew(values, word));
  if (unlike.length < Math.max(2, top.words.length / 2)) return undefined;
  return `the next has words, ${listTitles(unlike)}, that are unlike the values below them`;
}

/** With a digit, with an @, with a capital first, in capitals. */
const SPELLINGS = [/\d/, /@/, /^\s*\p{Lu}/u, /^\P{Ll}*$/u];

function isSpelledUnlike(values: Cells, word: string): boolean {
  return SPELLINGS.some((spelling) => values.every((value) => spelling.test(value) !== spelling.test(word)));
}

function isNoneOfFew(values: Cells, word: string): boolean {
  return new Set(values).size * 5 <= values.length && !values.includes(word);
}

function signInLine({ line, words, rows }: Top): string | undefined {
  const rival = `a row below it, ${listTitles(words)}, could be the header`;
  if (line.some(isEmpty)) return `it gives a column no title, and ${rival}`;
  if (rows.length === 0) return undefined;
  // A year or another whole number is a common title for a column.
  if (line.some((cell) => FIGURE.test(cell) && !/^\s*\d+\s*$/.test(cell))) return `it holds a figure, and ${rival}`;
  const isSentence = isSpaced(line) && line.some((cell) => /^ \p{Ll}/u.test(cell));
  return isSentence && !isSpaced(words) ? `it is spaced like a sentence, and ${rival}` : undefined;
}

function signInSpacing([second, third]: readonly Row[]): string | undefined {
  const isSetOff = second?.followsEmpty && third?.followsEmpty === false;
  return isSetOff ? "an empty row sets it off from a row that could be the header" : undefined;
}
