import { BatchError } from "../../errors/errors.ts";
import { badValue, inColumn } from "../../values/bad-value.ts";
import { plainField, type Field, type FieldType } from "../fields/field.ts";
import { valueText } from "../fields/value-text.ts";
import { checkItemKeys, keysOf, titlesOf, type OutputFormat } from "../output/output-format.ts";
import { zipped } from "../packaging/zip-writing.ts";
import { asRow, type Row } from "../records/record-writer.ts";
import { escapeAttribute, escapeText } from "../xml/xml-text.ts";
import { lettersOf, MAX_COLUMNS, MAX_ROWS } from "./cell-address.ts";
import { encodeText, serialOf } from "./cell-values.ts";
import type { XlsxWriterOptions } from "./xlsx.ts";

/**
 * The index of each style. Spooled rows hold these, so they never change. `quoted` keeps text from turning into a formula
 * when someone edits the cell, and a number with n decimals has `decimals + n`.
 */
const STYLE = { title: 1, quoted: 2, date: 3, timestamp: 4, decimals: 5 } as const;

const MAX_SCALE = 15;

export interface SheetLayout {
  readonly name: string;
  readonly hasHeader: boolean;
  /** Each column's longest value, in characters. */
  readonly widths: readonly number[];
}

const SCHEMAS = "http://schemas.openxmlformats.org";
const MAIN = `${SCHEMAS}/spreadsheetml/2006/main`;
const RELATIONSHIPS = `${SCHEMAS}/officeDocument/2006/relationships`;
const DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n';

/** The bytes of a workbook with one sheet, whose rows are in the file `spool`. */
function workbookAround(spool: AsyncIterable<Buffer>, layout: SheetLayout): AsyncGenerator<Uint8Array> {
  const small = Object.entries(smallParts(layout.name)).map(
    ([name, xml]) => [name, Buffer.from(DECLARATION + xml)] as const,
  );
  return zipped(sheetAround(spool, layout), "xl/worksheets/sheet1.xml", small);
}

async function* sheetAround(spool: AsyncIterable<Buffer>, { hasHeader, widths }: SheetLayout): AsyncGenerator<Buffer> {
  const frozen = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>';
  const columns = widths.map(
    (width, index) => `<col min="${index + 1}" max="${index + 1}" width="${Math.min(width, 60) + 3}" customWidth="1"/>`,
  );
  yield Buffer.from(
    `${DECLARATION}<worksheet xmlns="${MAIN}">` +
      (hasHeader ? `<sheetViews><sheetView workbookViewId="0">${frozen}</sheetView></sheetViews>` : "") +
      `${columns.length > 0 ? `<cols>${columns.join("")}</cols>` : ""}<sheetData>`,
  );
  yield* spool;
  yield Buffer.from("</sheetData></worksheet>");
}

function smallParts(sheetName: string): Record<string, string> {
  const override = (part: string, type: string): string =>
    `<Override PartName="/xl/${part}.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`;
  return {
    "[Content_Types].xml":
      `<Types xmlns="${SCHEMAS}/package/2006/content-types">` +
      '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>' +
      '<Default Extension="xml" ContentType="application/xml"/>' +
      `${override("workbook", "sheet.main")}${override("worksheets/sheet1", "worksheet")}${override("styles", "styles")}</Types>`,
    "_rels/.rels": relationships({ officeDocument: "xl/workbook.xml" }),
    "xl/workbook.xml":
      `<workbook xmlns="${MAIN}" xmlns:r="${RELATIONSHIPS}"><bookViews><workbookView/></bookViews>` +
      `<sheets><sheet name="${escapeAttribute(encodeText(sheetName))}" sheetId="1" r:id="rId1"/></sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": relationships({ worksheet: "worksheets/sheet1.xml", styles: "styles.xml" }),
    "xl/styles.xml": styles(),
  };
}

function relationships(targets: Record<string, string>): string {
  const links = Object.entries(targets).map(
    ([type, target], index) =>
      `<Relationship Id="rId${index + 1}" Type="${RELATIONSHIPS}/${type}" Target="${target}"/>`,
  );
  return `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${links.join("")}</Relationships>`;
}

function styles(): string {
  const decimals = Array.from({ length: MAX_SCALE + 1 }, (_, scale) => (0).toFixed(scale));
  const formats = ["yyyy\\-mm\\-dd", "yyyy\\-mm\\-dd\\ hh:mm:ss", ...decimals];
  const firstCustom = 164;
  const list = (name: string, members: readonly string[]): string =>
    `<${name} count="${members.length}">${members.join("")}</${name}>`;
  const style = (format: number, font: number, more = ""): string =>
    `<xf numFmtId="${format}" fontId="${font}" fillId="0" borderId="0"${more}/>`;
  const font = (weight: string): string => `<font>${weight}<sz val="11"/><name val="Calibri"/></font>`;
  const fill = (type: string): string => `<fill><patternFill patternType="${type}"/></fill>`;
  const numberFormats = formats.map(
    (code, index) => `<numFmt numFmtId="${firstCustom + index}" formatCode="${code}"/>`,
  );
  return [
    `<styleSheet xmlns="${MAIN}">`,
    list("numFmts", numberFormats),
    list("fonts", [font(""), font("<b/>")]),
    list("fills", [fill("none"), fill("gray125")]),
    list("borders", ["<border><left/><right/><top/><bottom/><diagonal/></border>"]),
    list("cellStyleXfs", [style(0, 0)]),
    list("cellXfs", [
      style(0, 0, ' xfId="0"'),
      style(0, 1, ' xfId="0" applyFont="1"'),
      style(0, 0, ' xfId="0" quotePrefix="1"'),
      ...formats.map((_, index) => style(firstCustom + index, 0, ' xfId="0" applyNumberFormat="1"')),
    ]),
    list("cellStyles", ['<cellStyle name="Normal" xfId="0" builtinId="0"/>']),
    "</styleSheet>",
  ].join("");
}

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
export function sheetFormat(path: string, options: XlsxWriterOptions<Row>): OutputFormat<object, SheetState> {
  const titles = titlesOf(options);

  function columnsFor(keys: readonly string[]): Column[] {
    if (keys.length > MAX_COLUMNS) throw tooLarge(`${MAX_COLUMNS} columns`, "Give fewer `columns`.");
    return keys.map((key, index) => {
      const field = options.fields?.[key];
      const print = field ? plainField(field).printer() : valueText;
      return { key, title: titles?.get(key) ?? key, opening: `<c r="${lettersOf(index)}`, field, print };
    });
  }

  function headerRow(columns: readonly Column[], { rows }: SheetState): string {
    if (rows > 0 || columns.length === 0 || options.header === false) return "";
    const cells = columns.map(({ opening, title }) => `${opening}1${textCell(title, STYLE.title)}`);
    return `<row r="1">${cells.join("")}</row>`;
  }

  function tooLarge(limit: string, advice: string): BatchError {
    return new BatchError("FILE_UNWRITABLE", `Cannot write ${path}: a sheet holds at most ${limit}. ${advice}`);
  }

  return {
    layout: [[...(titles ?? [])], options.header ?? true],
    start: (previous) => ({ keys: previous?.keys ?? (titles && [...titles.keys()]), rows: 0, widths: [] }),
    encode(items, state) {
      const keys = state.keys ?? keysOf(asRow(items[0]));
      const columns = columnsFor(keys);
      const widths = columns.map((_, index) => state.widths[index] ?? 0);
      let output = headerRow(columns, state);
      let rows = output ? 1 : state.rows;
      if (rows + items.length > MAX_ROWS) throw tooLarge(`${MAX_ROWS} rows`, "Set `itemsPerFile` to write several.");
      for (const item of items) {
        const row = asRow(item);
        if (!titles) checkItemKeys(row, keys);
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
    },
    end: (state) => headerRow(columnsFor(state.keys ?? []), state),
    convert(spool, { keys = [], widths }) {
      const { sheet = "Sheet1", header = true } = options;
      const room = columnsFor(keys).map(({ title }, index) => Math.max(title.length, widths[index] ?? 0));
      return workbookAround(spool, { name: sheet, hasHeader: header && keys.length > 0, widths: room });
    },
  };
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
