import { bindByPosition, matchHeader } from "../fields/bindings.ts";
import type { SensitiveSpans } from "../fields/sensitive.ts";
import type { LayoutOptions } from "./csv-layout.ts";
import { quoteOf } from "./row-splitter.ts";

/** Finds the sensitive values of a row that is well formed, and has as many values as there are columns. */
export function sensitiveCells(options: LayoutOptions): SensitiveSpans {
  const { fields, escape, separator = ",", headerRows = 1, numberTitles } = options;
  // Where values and titles cannot be found as below, the whole row is masked.
  if (escape !== undefined || separator.length > 1 || headerRows > 1 || numberTitles) return () => undefined;
  const quote = quoteOf(options);
  return ({ raw = "", header = "", spelling }) => {
    const cellsOf = (row: string): Cell[] | undefined => splitRow(row, spelling?.separator ?? ",", quote);
    const title = header.replace(/^\n+/, "");
    const titles = title === "" ? undefined : cellsOf(title)?.map(({ text }) => text);
    const cells = cellsOf(raw);
    if (!fields || !cells) return undefined;
    const bindings = titles ? matchHeader(fields, titles).bindings : bindByPosition(fields);
    const isWhole = cells.length === (spelling?.width ?? (titles ?? bindings).length);
    if (!isWhole || bindings.length < Object.keys(fields).length) return undefined;
    return bindings.flatMap(({ field, cell }) => (field.options.sensitive && cells[cell] ? [cells[cell].span] : []));
  };
}

interface Cell {
  readonly text: string;
  readonly span: readonly [start: number, end: number];
}

/** Unlike the reader's splitter, this tells where each value stands, and takes no quote that is out of place. */
function splitRow(row: string, separator: string, quote: string): Cell[] | undefined {
  const [end, mark] = [separator, quote || "\0"].map(
    (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const cell = new RegExp(
    `(?: *${mark}((?:[^${mark}]|${mark}{2})*)${mark} *|([^${end}${mark}\\r\\n]*))(?:(${end})|$)`,
    "dy",
  );
  const cells: Cell[] = [];
  for (let match; (match = cell.exec(row));) {
    cells.push({ text: match[1] ?? match[2] ?? "", span: match.indices?.[1] ?? match.indices?.[2] ?? [0, row.length] });
    if (match[3] === undefined) return cells;
  }
  return undefined;
}
