import { Readable } from "node:stream";
import yazl from "yazl";
import { blocksOf } from "../output/content.ts";
import { escapeAttribute } from "../xml/xml-text.ts";
import { encodeText } from "./cell-values.ts";

/**
 * The index of each style. Spooled rows hold these, so they never change. `quoted` keeps text from turning into a formula
 * when someone edits the cell, and a number with n decimals has `decimals + n`.
 */
export const STYLE = { title: 1, quoted: 2, date: 3, timestamp: 4, decimals: 5 } as const;

export const MAX_SCALE = 15;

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

/** No part carries the time of writing, so the same rows always give the same bytes. */
const ENTRY = { mtime: new Date(2000, 0, 1), forceDosTimestamp: true, compressionLevel: 3 };

/** The bytes of a workbook with one sheet, whose rows are in the file `spool`. */
export async function* workbookAround(spool: string, layout: SheetLayout): AsyncGenerator<Uint8Array> {
  const zip = new yazl.ZipFile();
  // It is a PassThrough, which the declarations give a narrower type.
  const output = zip.outputStream as Readable;
  const sheet = Readable.from(sheetAround(spool, layout), { objectMode: false });
  for (const source of [zip, sheet]) source.on("error", (error: Error) => output.destroy(error));
  for (const [name, xml] of Object.entries(smallParts(layout.name))) {
    zip.addBuffer(Buffer.from(DECLARATION + xml), name, ENTRY);
  }
  zip.addReadStream(sheet, "xl/worksheets/sheet1.xml", ENTRY);
  zip.end();
  try {
    yield* output;
  } finally {
    sheet.destroy();
  }
}

async function* sheetAround(spool: string, { hasHeader, widths }: SheetLayout): AsyncGenerator<Buffer> {
  const frozen = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>';
  const columns = widths.map(
    (width, index) => `<col min="${index + 1}" max="${index + 1}" width="${Math.min(width, 60) + 3}" customWidth="1"/>`,
  );
  yield Buffer.from(
    `${DECLARATION}<worksheet xmlns="${MAIN}">` +
      (hasHeader ? `<sheetViews><sheetView workbookViewId="0">${frozen}</sheetView></sheetViews>` : "") +
      `${columns.length > 0 ? `<cols>${columns.join("")}</cols>` : ""}<sheetData>`,
  );
  yield* blocksOf(spool);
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
  return [
    `<styleSheet xmlns="${MAIN}">`,
    list(
      "numFmts",
      formats.map((code, index) => `<numFmt numFmtId="${firstCustom + index}" formatCode="${code}"/>`),
    ),
    list(
      "fonts",
      ["", "<b/>"].map((weight) => `<font>${weight}<sz val="11"/><name val="Calibri"/></font>`),
    ),
    list(
      "fills",
      ["none", "gray125"].map((type) => `<fill><patternFill patternType="${type}"/></fill>`),
    ),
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
