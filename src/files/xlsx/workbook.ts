import { posix } from "node:path";
import { unreadableFile } from "../input/input-errors.ts";
import type { Attributes } from "../xml/namespace-scope.ts";
import { builtInStyle, decodeText, styleOf, type NumberStyle } from "./cell-values.ts";
import { SharedStrings } from "./shared-strings.ts";
import type { ZipParts } from "./zip-parts.ts";

export interface Sheet {
  readonly name: string;
  readonly part: string;
  readonly isVisible: boolean;
}

/** All that is needed to make sense of a sheet's cells. */
export interface Workbook {
  readonly parts: ZipParts;
  /** The sheets that have cells, in the order of their tabs. */
  readonly sheets: readonly Sheet[];
  readonly is1904: boolean;
  /** By the index that a cell gives. */
  readonly styles: readonly NumberStyle[];
  /** The styles of text that is typed after an apostrophe. */
  readonly quotedStyles: ReadonlySet<number>;
  readonly strings: SharedStrings;
}

interface Relationship {
  readonly id: string | undefined;
  /** The last word of its type, which the strict and the transitional form of the format share. */
  readonly type: string;
  readonly part: string;
}

/** The caller closes `strings`. */
export async function openWorkbook(parts: ZipParts, signal: AbortSignal): Promise<Workbook> {
  const partOf = (links: readonly Relationship[], wanted: string): string | undefined =>
    links.find(({ type, part }) => type === wanted && parts.has(part))?.part;
  const main = partOf(await relationshipsOf("", parts, signal), "officeDocument") ?? "xl/workbook.xml";
  if (main.endsWith(".bin")) throw unreadableFile(parts.path, "it is a binary .xlsb workbook. Save it as .xlsx.");
  const links = await relationshipsOf(main, parts, signal);
  const worksheets = new Map(links.filter(({ type }) => type === "worksheet").map(({ id, part }) => [id, part]));
  const sheets: Sheet[] = [];
  let is1904 = false;
  const open = (name: string, attributes: Attributes): void => {
    if (name === "workbookPr") is1904 ||= attributes["date1904"] === "1" || attributes["date1904"] === "true";
    if (name !== "sheet") return;
    const part = worksheets.get(Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1]);
    const isVisible = (attributes["state"] ?? "visible") === "visible";
    if (part) sheets.push({ name: decodeText(attributes["name"] ?? ""), part, isVisible });
  };
  await parts.parse(main, { open }, signal);
  if (sheets.length === 0) throw unreadableFile(parts.path, "it has no sheets. Save it as an xlsx workbook.");
  const styles = await stylesIn(partOf(links, "styles"), parts, signal);
  const strings = await SharedStrings.read(partOf(links, "sharedStrings"), parts, signal);
  return { parts, sheets, is1904, ...styles, strings };
}

async function relationshipsOf(owner: string, parts: ZipParts, signal: AbortSignal): Promise<Relationship[]> {
  const { dir, base } = posix.parse(owner);
  const found: Relationship[] = [];
  const open = (name: string, { Id: id, Type = "", Target = "" }: Attributes): void => {
    if (name !== "Relationship") return;
    found.push({
      id,
      type: posix.basename(Type),
      part: posix.resolve("/", dir, Target.replaceAll("\\", "/")).slice(1),
    });
  };
  await parts.parse(posix.join(dir, "_rels", `${base}.rels`), { open }, signal);
  return found;
}

async function stylesIn(
  part: string | undefined,
  parts: ZipParts,
  signal: AbortSignal,
): Promise<Pick<Workbook, "styles" | "quotedStyles">> {
  const custom = new Map<number, NumberStyle>();
  const ids: number[] = [];
  const quotedStyles = new Set<number>();
  // Both elements also stand in other lists, which cells do not refer to.
  let list: string | undefined;
  const open = (name: string, { numFmtId = "0", formatCode = "", quotePrefix }: Attributes): void => {
    if (name === "numFmts" || name === "cellXfs") list = name;
    else if (list === "numFmts" && name === "numFmt") custom.set(Number(numFmtId), styleOf(formatCode));
    else if (list === "cellXfs" && name === "xf") {
      if (quotePrefix === "1" || quotePrefix === "true") quotedStyles.add(ids.length);
      ids.push(Number(numFmtId));
    }
  };
  const close = (name: string): void => {
    if (name === list) list = undefined;
  };
  if (part) await parts.parse(part, { open, close }, signal);
  return { styles: ids.map((id) => custom.get(id) ?? builtInStyle(id)), quotedStyles };
}
