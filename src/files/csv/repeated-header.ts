import { BadValue } from "../../values/bad-value.ts";
import { filledWidth, isEmpty, type Cells, type Row } from "./sample-rows.ts";

export interface RepeatOptions {
  /** Whether a row that equals the header is the header again, as in joined files. By default it is where it cannot be data. */
  readonly headerRepeats?: boolean | undefined;
}

/** What a row that equals the header is, where the fields could read it. Undefined if it is the header. */
export type HeaderTwin = "data" | "unknown" | undefined;

/** Whether a row has the titles of one of the header's rows. A joined file may bring its byte order mark along. */
export function equalsHeader(header: readonly Cells[], cells: Cells): boolean {
  return header.some(
    (titles) =>
      filledWidth(titles) === filledWidth(cells) &&
      titles.every((title, at) => title === (cells[at] ?? "").replace(/^\uFEFF/, "")),
  );
}

/** Titles cannot be data above a column whose values all have digits. They are data where other rows have them too. */
export function headerTwinOf(header: readonly Cells[], rows: readonly Row[]): HeaderTwin {
  const titles = header.at(-1) ?? [];
  const others = rows.filter(({ cells }) => !equalsHeader(header, cells));
  const isAboveDigits = (title: string, at: number): boolean =>
    !isEmpty(title) &&
    !/\d/.test(title) &&
    others.every(({ cells }) => /\d/.test(cells[at] ?? "") || isEmpty(cells[at])) &&
    others.some(({ cells }) => !isEmpty(cells[at]));
  if (titles.some(isAboveDigits)) return undefined;
  const hasTitle = ({ cells }: Row): boolean => titles.some((title, at) => !isEmpty(title) && title === cells[at]);
  return rows[0] !== others[0] || others.some(hasTitle) ? "data" : "unknown";
}

/** Whether a row that equals the header is to be passed over. `build` makes an item of it, or throws. */
export function isHeaderAgain(
  cells: Cells,
  twin: HeaderTwin,
  build: (cells: Cells) => unknown,
  { headerRepeats }: RepeatOptions,
): boolean {
  if (headerRepeats !== undefined) return headerRepeats;
  if (twin === undefined || cells[0]?.startsWith("\uFEFF")) return true;
  try {
    build(cells);
  } catch (error) {
    if (error instanceof BadValue) return true;
    throw error;
  }
  if (twin === "data") return false;
  throw new BadValue(
    "The row equals the header, and could be data. Set `headerRepeats` to true to pass over such rows, or to false to read them.",
  );
}
