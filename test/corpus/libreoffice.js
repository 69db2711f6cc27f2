import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { SaxesParser } from "saxes";
import { directory } from "./jobs.js";
import { run } from "./programs.js";

const profile = `-env:UserInstallation=${pathToFileURL(directory()).href}`;

/** Has LibreOffice save each workbook in `format`, and returns the paths. */
export function convert(format, ...paths) {
  const out = directory();
  run("soffice", profile, "--headless", "--convert-to", format, "--outdir", out, ...paths);
  return paths.map((path) => join(out, basename(path).replace(/\w+$/, format)));
}

/**
 * What LibreOffice saved as flat XML: by sheet, the rows that have a value, each as `{ type, value, shown, formula }`
 * by column letter.
 */
export function sheetsIn(fods) {
  const sheets = new Map();
  const sax = new SaxesParser();
  let [rows, row, repeats, column, cell, lines, inText, inNote] = [];
  const times = (count) => Number(count ?? 1);
  const add = (text) => inText && !inNote && (lines[lines.length - 1] += text);
  sax.on("opentag", ({ name, attributes }) => {
    if (name === "table:table") sheets.set(attributes["table:name"], (rows = []));
    if (name === "table:table-row") [row, column, repeats] = [{}, 0, times(attributes["table:number-rows-repeated"])];
    if (name.endsWith("table-cell")) [cell, lines] = [attributes, []];
    if (name === "office:annotation") inNote = true;
    if (name === "text:p" && cell && !inNote) inText = lines.push("");
    if (name === "text:s") add(" ".repeat(times(attributes["text:c"])));
    if (name === "text:tab") add("\t");
  });
  sax.on("text", add);
  sax.on("closetag", ({ name }) => {
    if (name === "text:p") inText = false;
    if (name === "office:annotation") inNote = false;
    if (name === "table:table-row" && Object.values(row).some(({ shown }) => shown.trim())) {
      rows.push(...Array(repeats).fill(row));
    }
    if (!name.endsWith("table-cell")) return;
    const shown = lines.join("\n");
    // LibreOffice holds a truth value as a number with a format, and a constant one as the formula TRUE() or FALSE().
    const isTruth = cell["office:value-type"] === "float" && /^(TRUE|FALSE)$/.test(shown);
    const type = isTruth ? "boolean" : cell["office:value-type"];
    const formula = cell["table:formula"]?.replace(/^of:=(TRUE|FALSE)\(\)$/, "") || undefined;
    const value = cell[`office:${type}-value`] ?? cell["office:value"] ?? shown;
    for (let left = times(cell["table:number-columns-repeated"]); left > 0; left--, column++) {
      if (shown !== "") row[lettersOf(column)] = { type, value, shown, formula };
    }
    cell = undefined;
  });
  sax.write(readFileSync(fods, "utf8")).close();
  return sheets;
}

function lettersOf(column) {
  return column < 0 ? "" : lettersOf(Math.floor(column / 26) - 1) + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[column % 26];
}
