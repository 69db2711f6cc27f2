import { BatchError } from "../../errors/errors.ts";
import { badValue, inColumn } from "../../values/bad-value.ts";
import { type Field, type FieldType, plainField } from "../fields/field.ts";
import { valueText } from "../fields/value-text.ts";
import type { Output, OutputFormat } from "../output/output-format.ts";
import { checkItemKeys, keysOf, titlesOf } from "../output/table-columns.ts";
import { asRow, type Row } from "../records/record-writer.ts";
import { escapeText } from "../xml/xml-text.ts";
import { lettersOf, MAX_COLUMNS, MAX_ROWS } from "./cell-address.ts";
import { encodeText, serialOf } from "./cell-values.ts";
import { MAX_SCALE, STYLE, workbookAround } from "./workbook-writer.ts";
import type { XlsxWriterOptions } from "./xlsx-options.ts";

interface SheetState {
  /** The keys being written, once they are known. */
  readonly keys: readonly string[] | undefined;
  readonly rows: number;
  /** The longest value of each column. A number or date that does not fit would show as ####. */
  readonly widths: readonly number[];
}

interface Column {
  readonly key: string;
  readonly title: string;
  /** A cell's tag, up to its row number. */
  readonly opening: string;
  readonly field: Field<unknown> | undefined;
  readonly print: (value: unknown) => string | null;
}

const MAX_TEXT = 32_767;

/** Text that starts like a formula, has a space at an end, or has a character that may have to be escaped. */
const NEEDS_CARE = /^[-+=@ ]|[^\x20-\x25\x27-\x3B\x3D\x3F-\x5E\x60-\uFFFD]| $/;

/** Spools the XML of the rows, and makes the workbook around them when the step is sealed. */
export class SheetFormat implements OutputFormat<object, SheetState> {
  readonly layout: unknown;
  readonly #path: string;
  readonly #options: XlsxWriterOptions<Row>;
  /** The title of each key, if the columns are given. */
  readonly #titles: ReadonlyMap<string, string | undefined> | undefined;

  constructor(path: string, options: XlsxWriterOptions<Row>) {
    this.#path = path;
    this.#options = options;
    this.#titles = titlesOf(options);
    this.layout = [[...(this.#titles ?? [])], options.header ?? true];
  }

  start(previous: SheetState | undefined): SheetState {
    return { keys: previous?.keys ?? (this.#titles && [...this.#titles.keys()]), rows: 0, widths: [] };
  }

  encode(items: readonly object[], state: SheetState): { output: Output; state: SheetState } {
    const keys = state.keys ?? keysOf(asRow(items[0]));
    const columns = this.#columns(keys);
    const widths = columns.map((_, index) => state.widths[index] ?? 0);
    let output = this.#header(columns, state);
    let rows = output ? 1 : state.rows;
    if (rows + items.length > MAX_ROWS)
      throw this.#tooLarge(`${MAX_ROWS} rows`, "Set `itemsPerFile` to write several.");
    for (const item of items) {
      const row = asRow(item);
      if (!this.#titles) checkItemKeys(row, keys);
      const number = String(++rows);
      output += `<row r="${number}">`;
      let index = 0;
      let isBlank = true;
      for (const { key, opening, field, print } of columns) {
        try {
          const value = row[key];
          const text = print(value) ?? "";
          if (text.length > (widths[index++] ?? 0)) widths[index - 1] = text.length;
          isBlank &&= text.trim() === "";
          // A reader passes over a blank row, unless a cell is marked as text.
          if (isBlank && index === columns.length) output += opening + number + textCell(text, STYLE.quoted);
          else if (text !== "")
            output += opening + number + cell(text, field?.type ?? typeOf(value), field?.options.scale);
        } catch (error) {
          throw inColumn(key, error);
        }
      }
      output += "</row>";
    }
    return { output, state: { keys, rows, widths } };
  }

  end(state: SheetState): Output {
    return this.#header(this.#columns(state.keys ?? []), state);
  }

  convert(spool: string, { keys = [], widths }: SheetState): AsyncIterable<Uint8Array> {
    const { sheet = "Sheet1", header = true } = this.#options;
    const room = this.#columns(keys).map(({ title }, index) => Math.max(title.length, widths[index] ?? 0));
    return workbookAround(spool, { name: sheet, hasHeader: header && keys.length > 0, widths: room });
  }

  #columns(keys: readonly string[]): Column[] {
    if (keys.length > MAX_COLUMNS) throw this.#tooLarge(`${MAX_COLUMNS} columns`, "Give fewer `columns`.");
    return keys.map((key, index) => {
      const field = this.#options.fields?.[key];
      const title = this.#titles?.get(key) ?? key;
      return {
        key,
        title,
        opening: `<c r="${lettersOf(index)}`,
        field,
        print: field ? plainField(field).printer() : valueText,
      };
    });
  }

  #header(columns: readonly Column[], { rows }: SheetState): string {
    if (rows > 0 || columns.length === 0 || this.#options.header === false) return "";
    const cells = columns.map(({ opening, title }) => `${opening}1${textCell(title, STYLE.title)}`);
    return `<row r="1">${cells.join("")}</row>`;
  }

  #tooLarge(limit: string, advice: string): BatchError {
    return new BatchError("FILE_UNWRITABLE", `Cannot write ${this.#path}: a sheet holds at most ${limit}. ${advice}`);
  }
}

/** A JavaScript number with a fraction is a float, and so just what a cell holds. */
type CellType = FieldType | "float";

function typeOf(value: unknown): CellType {
  if (typeof value === "string") return "text";
  if (typeof value === "boolean") return "boolean";
  if (value instanceof Date) return "timestamp";
  return typeof value === "number" && !Number.isInteger(value) ? "float" : "decimal";
}

/** What stands between a number cell's address and its value, by style. */
const BEFORE_NUMBER = Array.from({ length: STYLE.decimals + MAX_SCALE + 1 }, (_, style) =>
  style ? `" s="${style}"><v>` : '"><v>',
);

/** A cell, from the end of its address on. What a number or date cell would alter is written as text. */
function cell(text: string, type: CellType, scale: number | undefined): string {
  if (type === "boolean") return `" t="b"><v>${text === "true" ? 1 : 0}</v></c>`;
  if (type === "date" || type === "timestamp") {
    const serial = serialOf(text);
    if (serial !== undefined) return `${BEFORE_NUMBER[STYLE[type]]}${serial}</v></c>`;
  } else if (type === "float" || (type !== "text" && keepsDigits(text))) {
    // Without a format of its own, a whole number of more than 11 digits is shown in scientific notation.
    const decimals = scale ?? (text.length > 11 && !text.includes(".") ? 0 : Infinity);
    return `${BEFORE_NUMBER[decimals <= MAX_SCALE ? STYLE.decimals + decimals : 0]}${text}</v></c>`;
  }
  return textCell(text);
}

/** A spreadsheet keeps 15 digits. */
function keepsDigits(number: string): boolean {
  return number.length <= 15 || number.replace(/(\.\d*?)0+$/, "$1").replace(/^[-0.]+|\./g, "").length <= 15;
}

function textCell(text: string, style?: number): string {
  if (text.length > MAX_TEXT) throw badValue(text, `is longer than the ${MAX_TEXT} characters that a cell holds`);
  if (!style && !NEEDS_CARE.test(text)) return `" t="inlineStr"><is><t>${text}</t></is></c>`;
  const index = style ?? (/^[-+=@]/.test(text) ? STYLE.quoted : 0);
  return `" s="${index}" t="inlineStr"><is><t xml:space="preserve">${escapeText(encodeText(text))}</t></is></c>`;
}
