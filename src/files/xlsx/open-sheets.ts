import { createHash } from "node:crypto";
import type { StepScope } from "../../domain/scope.ts";
import { ParseError, type Origin } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, Unreadable, type Batch } from "../../item/item-reader.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { BadValue } from "../../values/bad-value.ts";
import { listTitles, type Item } from "../fields/bindings.ts";
import type { OpenFormat } from "../input/file-reader.ts";
import { consumedInputChanged, malformedFile, unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { MergedCells } from "./merged-cells.ts";
import { SheetRows, type SheetRow } from "./sheet-rows.ts";
import { findTable, SAMPLE_ROWS, type Table } from "./sheet-table.ts";
import { openWorkbook, type Sheet, type Workbook } from "./workbook.ts";
import { rangeOf, type XlsxReaderOptions } from "./xlsx.ts";
import { ZipParts } from "./zip-parts.ts";

/**
 * How many records were given, and a hash of their values. Saving a workbook changes all its bytes, so a restart
 * verifies these instead, and a row that is not read yet may be mended.
 */
export interface XlsxState {
  readonly count: number;
  readonly hash: string;
}

interface OpenSheet {
  readonly rows: SheetRows;
  readonly table: Table;
  readonly merged: MergedCells | undefined;
}

const HASHED_AT_ONCE = 16 * 1024;

/** Reads the chosen sheets of one workbook, one after another. */
export async function openSheets(
  file: InputFile,
  stored: XlsxState | undefined,
  options: XlsxReaderOptions,
  { signal }: StepScope,
): Promise<OpenFormat<Item, XlsxState>> {
  const book = await openWorkbook(await ZipParts.open(file, options), signal);
  const range = rangeOf(options.range);
  const hash = createHash("sha256");
  let waiting: Sheet[] = [];
  let sheetCount = 1;
  /** The rows that were opened last, whether or not they have the table. */
  let parsing: SheetRows | undefined;
  let current: OpenSheet | undefined;
  let hashedHeader: readonly SheetRow[] | undefined;
  let count = 0;

  async function take(limit: number): Promise<[OpenSheet, SheetRow[]] | undefined> {
    for (;;) {
      const ready = await current?.rows.fillTo(Math.min(limit, 1000), signal, MAX_BATCH_BYTES);
      if (current && ready) {
        const rows = current.rows.ready.splice(0, ready);
        addToHash(current.table.header, rows);
        for (const row of rows) current.merged?.fill(row, current.table.isNamed);
        count += rows.length;
        return [current, rows];
      }
      const next = waiting.shift();
      if (!next) return undefined;
      const opened = await openSheet(next);
      if (opened instanceof Error) throw opened;
      current = opened;
    }
  }

  /** The titles give the values their meaning, so each sheet's are hashed with its first record. */
  function addToHash(header: readonly SheetRow[], rows: readonly SheetRow[]): void {
    let text = "";
    for (const { cells } of header !== hashedHeader ? [...header, ...rows] : rows) {
      text += `${cells.join("\0")}\x01`;
      if (text.length < HASHED_AT_ONCE) continue;
      hash.update(text);
      text = "";
    }
    hash.update(text);
    hashedHeader = header;
  }

  async function choose(): Promise<void> {
    const { sheet } = options;
    const visible = book.sheets.filter(({ isVisible }) => isVisible);
    if (sheet === undefined) {
      const sheets = visible.length > 0 ? visible : book.sheets;
      const hasKnownTitles = options.fields !== undefined && options.header !== false;
      return chooseOnly(hasKnownTitles || sheets.length === 1 ? sheets : await onlyFilled(sheets));
    }
    waiting = sheet === "*" ? visible : [sheet].flat().map((wanted) => findSheet(book, wanted));
    sheetCount = waiting.length || 1;
  }

  /** With no titles to look for, nothing tells the table from a cover or notes, so only one sheet may have rows. */
  async function onlyFilled(sheets: readonly Sheet[]): Promise<Sheet[]> {
    const filled: Sheet[] = [];
    for (const sheet of sheets) if ((await startRows(sheet, 1)).ready.length > 0) filled.push(sheet);
    if (filled.length <= 1) return filled;
    const names = listTitles(filled.map(({ name }) => name));
    throw unreadableFile(file.path, `the sheets ${names} have rows. Set \`sheet\` to the one that has the table.`);
  }

  async function startRows(sheet: Sheet, wanted: number): Promise<SheetRows> {
    await parsing?.stop();
    const rows = (parsing = new SheetRows(book, sheet, range, options.maxRecordSize));
    await rows.fillTo(wanted, signal);
    return rows;
  }

  /** Passes over empty sheets and, where `fields` show which is meant, over a cover or notes. */
  async function chooseOnly(sheets: readonly Sheet[]): Promise<void> {
    let mismatch: Error | undefined;
    const bare: Sheet[] = [];
    const filled: Sheet[] = [];
    for (const sheet of sheets.length > 1 ? sheets : []) {
      const found = await startTable(sheet);
      if (found instanceof Error) mismatch ??= found;
      else if (found) (found.rows.ready.length > 0 ? filled : bare).push(sheet);
    }
    if (filled.length > 1) {
      const names = listTitles(filled.map(({ name }) => name));
      throw unreadableFile(
        file.path,
        `the sheets ${names} have these columns. Set \`sheet\` to those that are to be read.`,
      );
    }
    const [sheet] = sheets.length > 1 ? [...filled, ...bare] : sheets;
    const opened = sheet ? await openSheet(sheet) : mismatch;
    if (opened instanceof Error) throw opened;
    current = opened;
  }

  /** Undefined for an empty sheet, and an error for one that has some other table. */
  async function startTable(sheet: Sheet): Promise<Omit<OpenSheet, "merged"> | Error | undefined> {
    const rows = await startRows(sheet, SAMPLE_ROWS);
    if (rows.ready.length === 0) return undefined;
    const table = findTable(rows.ready.slice(0, SAMPLE_ROWS), range, options);
    if ("problem" in table) return malformedFile(rows.origin(table.row), table.problem);
    rows.ready.splice(0, rows.ready.findLastIndex((row) => table.header.includes(row)) + 1);
    return { rows, table };
  }

  async function openSheet(sheet: Sheet): Promise<OpenSheet | Error | undefined> {
    const found = await startTable(sheet);
    if (!found || found instanceof Error) return found;
    const merged = options.fillMerged === false ? undefined : await MergedCells.read(book, sheet, signal);
    return { ...found, merged };
  }

  const format: OpenFormat<Item, XlsxState> = {
    read: (limit) => take(limit).then((taken) => (taken ? batchOf(...taken) : null)),
    state: () => ({ count, hash: hash.copy().digest().toString("base64url", 0, 16) }),
    progress: () => 1 - (waiting.length + 1 - (current?.rows.progress ?? 1)) / sheetCount,
    async close() {
      book.strings.close();
      await parsing?.stop();
    },
  };
  return closeOnError(format, async () => {
    await choose();
    while (stored && count < stored.count && (await take(stored.count - count)));
    if (!stored || format.state().hash === stored.hash) return format;
    throw consumedInputChanged(`${file.path} has changed within its first ${stored.count} records.`);
  });
}

function findSheet({ sheets, parts }: Workbook, wanted: string | number): Sheet {
  const isWanted = ({ name }: Sheet): boolean => name.trim().toLowerCase() === String(wanted).trim().toLowerCase();
  const sheet =
    typeof wanted === "number"
      ? sheets[wanted - 1]
      : (sheets.find(({ name }) => name === wanted) ?? sheets.find(isWanted));
  if (sheet) return sheet;
  const names = listTitles(sheets.map(({ name }) => name));
  throw unreadableFile(parts.path, `it has no sheet ${JSON.stringify(wanted)}. It has ${names}. Check \`sheet\`.`);
}

function batchOf({ rows: sheet, table }: OpenSheet, rows: readonly SheetRow[]): Batch<Item> {
  const origin = (index: number): Origin | undefined => {
    const row = rows[index];
    const { header, spelling, commaCells } = table;
    return (
      row && {
        ...sheet.origin(row.number),
        raw: asCsv(row, commaCells),
        ...(header.length > 0 && { header: header.map((each) => asCsv(each)).join("\n") }),
        ...(spelling && { spelling }),
      }
    );
  };
  const records = rows.map((row, index) => {
    try {
      return table.build(row);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      return new Unreadable(new ParseError(error.message, { origin: origin(index) }));
    }
  });
  return { records, origin, bytes: rows.reduce((sum, { size }) => sum + size, 0) };
}

/** A row as a reject keeps it, from which csvReader can read it again. A true number is spelled as its column's text is. */
function asCsv({ cells, kinds }: SheetRow, commaCells: readonly number[] = []): string {
  return cells
    .map((text, cell) => (kinds[cell] === "number" && commaCells.includes(cell) ? text.replace(".", ",") : text))
    .map((text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text))
    .join(",");
}
