import { buffer } from "node:stream/consumers";
import yazl from "yazl";
import { fileWith } from "./drive.ts";

// Workbooks built from their XML, in the forms that other programs write and xlsxWriter does not.

const TYPES = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/** A string is inline text, a number is a number, and `[attributes, content]` is any other cell. */
export function row(...cells) {
  const xml = cells.map((cell) => {
    if (cell === null) return "<c/>";
    if (typeof cell === "number") return `<c><v>${cell}</v></c>`;
    return typeof cell === "string" ? `<c t="inlineStr"><is><t>${cell}</t></is></c>` : `<c ${cell[0]}>${cell[1]}</c>`;
  });
  return `<row>${xml.join("")}</row>`;
}

export const shared = (index) => ['t="s"', `<v>${index}</v>`];

/** A number in the format of that index in `formats`. */
export const styled = (format, value) => [`s="${format + 1}"`, `<v>${value}</v>`];

/** The string table is the last part in the zip. A sheet whose name starts with a dot is hidden. */
export function workbookBytes(
  sheets: Record<string, string>,
  {
    strings = "",
    formats = [] as (string | number)[],
    is1904 = false,
    level = 1,
    merges = [] as string[],
    awaitsCalculation = false,
  } = {},
) {
  const names = Object.keys(sheets);
  const link = (id, type, target) => `<Relationship Id="${id}" Type="${TYPES}/${type}" Target="${target}"/>`;
  const tabs = names.map(
    (name, n) => `<sheet name="${name}" state="${name[0] === "." ? "hidden" : "visible"}" r:id="s${n}"/>`,
  );
  const custom = formats.map((code, n) =>
    typeof code === "string" ? `<numFmt numFmtId="${164 + n}" formatCode='${code}'/>` : "",
  );
  const styles = formats.map((code, n) => `<xf numFmtId="${typeof code === "string" ? 164 + n : code}"/>`);
  const merged = `<mergeCells>${merges.map((ref) => `<mergeCell ref="${ref}"/>`).join("")}</mergeCells>`;
  const parts = {
    "_rels/.rels": `<Relationships>${link("a", "officeDocument", "/xl/workbook.xml")}</Relationships>`,
    "xl/workbook.xml": `<workbook xmlns:r="${TYPES}"><workbookPr date1904="${is1904}"/><sheets>${tabs.join("")}</sheets><calcPr fullCalcOnLoad="${awaitsCalculation}"/></workbook>`,
    "xl/_rels/workbook.xml.rels": `<Relationships>${names.map((_, n) => link(`s${n}`, "worksheet", `s${n}.xml`)).join("")}
      ${link("t", "sharedStrings", "strings.xml")}${link("u", "styles", "styles.xml")}</Relationships>`,
    ...Object.fromEntries(
      names.map((name, n) => [
        `xl/s${n}.xml`,
        `<worksheet><sheetData>${sheets[name]}</sheetData>${merged}</worksheet>`,
      ]),
    ),
    "xl/styles.xml": `<styleSheet><numFmts>${custom.join("")}</numFmts><cellXfs><xf/>${styles.join("")}</cellXfs></styleSheet>`,
    "xl/strings.xml": `<sst>${strings}</sst>`,
  };
  const zip = new yazl.ZipFile();
  for (const [name, xml] of Object.entries(parts)) zip.addBuffer(Buffer.from(xml), name, { compressionLevel: level });
  zip.end();
  return buffer(zip.outputStream);
}

export async function workbook(...args: Parameters<typeof workbookBytes>) {
  return fileWith(await workbookBytes(...args), "in.xlsx");
}
