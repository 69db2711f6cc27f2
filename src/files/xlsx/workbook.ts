import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, posix } from "node:path";
import { closeOnError } from "../../runtime/awaitable.ts";
import { unreadableFile } from "../input/input-errors.ts";
import type { Attributes } from "../xml/namespace-scope.ts";
import { builtInStyle, decodeText, styleOf, TextRuns, type NumberStyle } from "./cell-values.ts";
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
  /** Whether its writer has left the formulas for a spreadsheet to work out when that opens it. */
  readonly awaitsCalculation: boolean;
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
  let [is1904, awaitsCalculation] = [false, false];
  const open = (name: string, attributes: Attributes): void => {
    if (name === "workbookPr") is1904 ||= isTrue(attributes["date1904"]);
    if (name === "calcPr") awaitsCalculation = isTrue(attributes["fullCalcOnLoad"]);
    if (name !== "sheet") return;
    const part = worksheets.get(Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1]);
    const isVisible = (attributes["state"] ?? "visible") === "visible";
    if (part) sheets.push({ name: decodeText(attributes["name"] ?? ""), part, isVisible });
  };
  await parts.parse(main, { open }, signal);
  if (sheets.length === 0) throw unreadableFile(parts.path, "it has no sheets. Save it as an xlsx workbook.");
  const styles = await stylesIn(partOf(links, "styles"), parts, signal);
  const strings = await SharedStrings.read(partOf(links, "sharedStrings"), parts, signal);
  return { parts, sheets, is1904, awaitsCalculation, ...styles, strings };
}

function isTrue(attribute: string | undefined): boolean {
  return attribute === "1" || attribute === "true";
}

async function relationshipsOf(owner: string, parts: ZipParts, signal: AbortSignal): Promise<Relationship[]> {
  const { dir, base } = posix.parse(owner);
  const found: Relationship[] = [];
  const open = (name: string, { Id: id, Type = "", Target = "" }: Attributes): void => {
    if (name !== "Relationship") return;
    const part = posix.resolve("/", dir, Target.replaceAll("\\", "/")).slice(1);
    found.push({ id, type: posix.basename(Type), part });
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
      if (isTrue(quotePrefix)) quotedStyles.add(ids.length);
      ids.push(Number(numFmtId));
    }
  };
  const close = (name: string): void => {
    if (name === list) list = undefined;
  };
  if (part) await parts.parse(part, { open, close }, signal);
  return { styles: ids.map((id) => custom.get(id) ?? builtInStyle(id)), quotedStyles };
}

/** About how many bytes of texts stay in memory. They are the first, which are the ones that repeat most. */
const IN_MEMORY = 12 * 1024 * 1024;
const STRING_OVERHEAD = 32;

/** An offset takes this many bytes. */
const OFFSET = 6;

/** The texts that cells refer to by number. Most of a large table goes to temporary files, so memory stays flat. */
class SharedStrings {
  readonly #resident: string[] = [];
  #residentSize = 0;
  /** The other texts end to end, and the offsets before and after each. */
  #spill: { readonly texts: SpillFile; readonly offsets: SpillFile } | undefined;

  static async read(part: string | undefined, parts: ZipParts, signal: AbortSignal): Promise<SharedStrings> {
    const [strings, runs] = [new SharedStrings(), new TextRuns()];
    const close = (name: string): void => (name === "si" ? strings.#add(runs.take()) : runs.close(name));
    const handler = { record: "si", open: runs.open.bind(runs), text: runs.add.bind(runs), close };
    if (part) await closeOnError(strings, () => parts.parse(part, handler, signal));
    return strings;
  }

  get(index: number): string | undefined {
    if (index < this.#resident.length || !this.#spill) return this.#resident[index];
    const { texts, offsets } = this.#spill;
    const at = (index - this.#resident.length) * OFFSET;
    if (!Number.isInteger(index) || at + 2 * OFFSET > offsets.size) return undefined;
    const pair = offsets.read(at, at + 2 * OFFSET);
    return texts.read(pair.readUIntLE(0, OFFSET), pair.readUIntLE(OFFSET, OFFSET)).toString("utf16le");
  }

  close(): void {
    this.#spill?.texts.close();
    this.#spill?.offsets.close();
    this.#spill = undefined;
  }

  #add(text: string): void {
    const bytes = Buffer.from(text, "utf16le");
    if ((this.#residentSize += bytes.length + STRING_OVERHEAD) <= IN_MEMORY) {
      // This is a copy. The parser's own string would keep all the XML that it was cut from alive.
      this.#resident.push(bytes.toString("utf16le"));
      return;
    }
    const { texts, offsets } = (this.#spill ??= { texts: new SpillFile(), offsets: new SpillFile() });
    if (offsets.size === 0) offsets.append(Buffer.alloc(OFFSET));
    texts.append(bytes);
    const end = Buffer.allocUnsafe(OFFSET);
    end.writeUIntLE(texts.size, 0, OFFSET);
    offsets.append(end);
  }
}

const WRITE_SIZE = 64 * 1024;

/** Small enough that reading at random is cheap, and large enough that reading in order seldom calls the system. */
const READ_SIZE = 4096;

/** Bytes that are appended and then read at random, in a file that has no name and so goes with the process. */
class SpillFile {
  size = 0;
  readonly #fd: number;
  readonly #waiting: Buffer[] = [];
  #written = 0;
  #window = Buffer.allocUnsafeSlow(READ_SIZE);
  #start = 0;
  #end = 0;

  constructor() {
    const path = join(tmpdir(), `batchwright-${randomUUID()}`);
    this.#fd = openSync(path, "wx+", 0o600);
    unlinkSync(path);
  }

  append(bytes: Buffer): void {
    this.#waiting.push(bytes);
    this.size += bytes.length;
    if (this.size - this.#written >= WRITE_SIZE) this.#flush();
  }

  /** The bytes are good until the next call. */
  read(start: number, end: number): Buffer {
    if (start < this.#start || end > this.#end) {
      if (this.#written < this.size) this.#flush();
      if (end - start > this.#window.length) this.#window = Buffer.allocUnsafeSlow(end - start);
      this.#start = start;
      this.#end = start + readSync(this.#fd, this.#window, 0, Math.max(end - start, READ_SIZE), start);
    }
    return this.#window.subarray(start - this.#start, end - this.#start);
  }

  close(): void {
    closeSync(this.#fd);
  }

  #flush(): void {
    writeFileSync(this.#fd, Buffer.concat(this.#waiting.splice(0)));
    this.#written = this.size;
  }
}
