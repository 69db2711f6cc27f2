import { commaColumns } from "../../domain/reject.ts";
import type { ColumnSpelling, SourceSpelling } from "../../errors/errors.ts";
import type { Spellings } from "../fields/bindings.ts";
import type { Spelling } from "../fields/field.ts";

// The other rows of a file can show that `1.234` means 1234, or which number of a date is the day. An export of rejects
// lacks those rows, so it starts with a line that says what they showed. The line is in the file and not beside it, so
// that no copy of the file loses it, and it has no separator or quote, so that a spreadsheet leaves it whole.

const SEPARATORS: Readonly<Record<string, string>> = { comma: ",", semicolon: ";", tab: "\t", pipe: "|" };

const FILE_WORDS = {
  spaced: "spaced",
  "ends-empty": "endsEmpty",
  untitled: "untitled",
  "doubtful-point": "doubtsPoint",
} as const;

const COLUMN_WORDS: Readonly<Record<string, ColumnSpelling>> = {
  "decimal-comma": { decimalMark: "," },
  "decimal-point": { decimalMark: "." },
  "doubtful-point": { doubtsPoint: true },
  "day-first": { dateOrder: "DMY" },
  "month-first": { dateOrder: "MDY" },
};

/** A spreadsheet may quote the line, and fills it with separators. */
const LINE = /^"?Spelling:((?: [\w=-]+)+)[",;\t|]*\r?$/;

/** What the rows have shown of each column, where no option says it. */
export function columnSpellings(spellings: Spellings, options: Spelling): Record<number, ColumnSpelling> {
  const columns = Object.entries(spellings).flatMap(([cell, { shownMark, shownOrder, doubtsPoint }]) => {
    const ofNumbers = options.decimalMark ? {} : shownMark ? { decimalMark: shownMark } : { doubtsPoint };
    const column = { ...ofNumbers, dateOrder: options.dateOrder ? undefined : shownOrder };
    return Object.values(column).some(Boolean) ? [[Number(cell) + 1, column] as const] : [];
  });
  return Object.fromEntries(columns);
}

/** For example `Spelling: separator=semicolon 2=decimal-comma 3=day-first`. */
export function spellingLine(spelling: SourceSpelling): string {
  const { separator, width, columns = {} } = spelling;
  const codes = separator?.split("").map((unit) => unit.charCodeAt(0));
  const name = Object.keys(SEPARATORS).find((each) => SEPARATORS[each] === separator) ?? codes?.join("-");
  const ofColumns = Object.entries(columns).flatMap(([column, own]) =>
    Object.entries(COLUMN_WORDS)
      .filter(([, meaning]) => Object.entries(meaning).every(([key, value]) => Reflect.get(own, key) === value))
      .map(([word]) => `${column}=${word}`),
  );
  const flags = Object.entries(FILE_WORDS).flatMap(([word, flag]) => (spelling[flag] ? word : []));
  const ofFile = [name && `separator=${name}`, width && `values=${width}`, ...flags];
  return ["Spelling:", ...ofFile.filter(Boolean), ...ofColumns].join(" ");
}

/** What a line says, if it is such a line. */
export function parseSpellingLine(line: string): SourceSpelling | undefined {
  const words = LINE.exec(line)?.[1]?.trim().split(" ");
  if (!words) return commaColumns(line);
  const { separator, values, ...rest } = Object.fromEntries(words.map(nameAndValue));
  const columns: Record<number, ColumnSpelling> = {};
  for (const [name, word] of words.map(nameAndValue)) {
    if (/^\d+$/.test(name)) columns[Number(name)] = { ...columns[Number(name)], ...COLUMN_WORDS[word] };
  }
  return {
    ...(separator && { separator: SEPARATORS[separator] ?? String.fromCharCode(...separator.split("-").map(Number)) }),
    columns,
    ...(values && { width: Number(values) }),
    ...Object.fromEntries(Object.entries(FILE_WORDS).flatMap(([word, flag]) => (word in rest ? [[flag, true]] : []))),
  };
}

function nameAndValue(word: string): [string, string] {
  const [name = "", value = ""] = word.split("=");
  return [name, value];
}

/** Whether `record`, below `header` and whatever is mended in it, could be read in another way without the line. */
export function needsSpellingLine(spelling: SourceSpelling, header: string, record: string): boolean {
  const { separator, width, spaced, doubtsPoint, columns = {} } = spelling;
  if (separator === undefined) return Object.keys(columns).length > 0;
  const shown = Object.values(columns);
  if (shown.some((column) => column.decimalMark === "," || column.dateOrder || column.doubtsPoint)) return true;
  if (width || (doubtsPoint && separator !== ";")) return true;
  const ends = (row: string): boolean => row.replace(/[ \r]+$/, "").endsWith(separator);
  if (ends(header) || (ends(record) && record.split(separator).length > header.split(separator).length)) return true;
  const hasOtherSeparator = Object.values(SEPARATORS).some((each) => each !== separator && header.includes(each));
  if (hasOtherSeparator || (header.trim() === "" && (spaced || separator !== ","))) return true;
  const values = record.includes('"') ? record : record.replaceAll(separator, " ");
  return shown.length > 0 && (separator === ";" || /\d,\d/.test(values));
}
