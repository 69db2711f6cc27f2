import { createHash } from "node:crypto";
import type { StepScope } from "../../domain/scope.ts";
import { ParseError, type Origin } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, Unreadable, type Batch } from "../../item/item-reader.ts";
import { closeOnError } from "../../runtime/awaitable.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import {
  bindByPosition,
  describeMismatch,
  describeRepeatedTitles,
  itemBuilder,
  listTitles,
  matchHeader,
  spelledAs,
  spellingsShown,
  type Binding,
  type Item,
} from "../fields/bindings.ts";
import { field, isNumeric, plainField, type Field, type Fields } from "../fields/field.ts";
import type { OpenFormat } from "../input/file-reader.ts";
import { consumedInputChanged, malformedFile, unreadableFile } from "../input/input-errors.ts";
import type { InputFile } from "../input/input-file.ts";
import { lettersOf } from "./cell-address.ts";
import { SheetRows, type CellKind, type SheetRow } from "./sheet-rows.ts";
import { openWorkbook, type Sheet, type Workbook } from "./workbook.ts";
import { rangeOf, type Range, type XlsxReaderOptions } from "./xlsx.ts";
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
}

const HASHED_AT_ONCE = 16 * 1024;

/** Reads the chosen sheets of one workbook, one after another. */
export async function openSheets(
  file: InputFile,
  stored: XlsxState | undefined,
  options: XlsxReaderOptions,
  { signal, log }: StepScope,
): Promise<OpenFormat<Item, XlsxState>> {
  const book = await openWorkbook(await ZipParts.open(file, options), signal);
  const range = rangeOf(options.range);
  const hash = createHash("sha256");
  let waiting: Sheet[] = [];
  let sheetCount = 1;
  /** The rows that were opened last, whether or not they have the table. */
  let parsing: SheetRows | undefined;
  let current: OpenSheet | undefined;
  let hashedHeader: SheetRow | undefined;
  let count = 0;

  async function take(limit: number): Promise<[OpenSheet, SheetRow[]] | undefined> {
    for (;;) {
      const ready = await current?.rows.fillTo(Math.min(limit, 1000), signal, MAX_BATCH_BYTES);
      if (current && ready) {
        const rows = current.rows.ready.splice(0, ready);
        addToHash(current.table.header, rows);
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
  function addToHash(header: SheetRow | undefined, rows: readonly SheetRow[]): void {
    let text = "";
    for (const { cells } of header && header !== hashedHeader ? [header, ...rows] : rows) {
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
    if (sheet === undefined) return chooseFirst(visible.length > 0 ? visible : book.sheets);
    waiting = sheet === "*" ? visible : [sheet].flat().map((wanted) => findSheet(book, wanted));
    sheetCount = waiting.length || 1;
  }

  /** Passes over empty sheets and, where `fields` show which is meant, over a cover or notes. */
  async function chooseFirst(sheets: readonly Sheet[]): Promise<void> {
    let mismatch: Error | undefined;
    for (const [index, sheet] of sheets.entries()) {
      const opened = await openSheet(sheet);
      if (opened instanceof Error) {
        mismatch ??= opened;
        if (!options.fields) break;
      } else if (opened) {
        current = opened;
        const rest = sheets.slice(index + 1).map(({ name }) => name);
        const warning = `${file.path}: reading the sheet ${show(sheet.name)}, and not ${listTitles(rest)}.`;
        if (rest.length > 0) log.warn(`${warning} Set \`sheet\` to choose.`);
        return;
      }
    }
    if (mismatch) throw mismatch;
  }

  /** Undefined for an empty sheet, and an error for one that has some other table. */
  async function openSheet(sheet: Sheet): Promise<OpenSheet | Error | undefined> {
    await parsing?.stop();
    const rows = (parsing = new SheetRows(book, sheet, range, options.maxRecordSize));
    await rows.fillTo(SAMPLE_ROWS, signal);
    if (rows.ready.length === 0) return undefined;
    const table = findTable(rows.ready.slice(0, SAMPLE_ROWS), range, options);
    if ("problem" in table) return malformedFile(rows.origin(table.row), table.problem);
    if (table.header) rows.ready.splice(0, rows.ready.indexOf(table.header) + 1);
    return { rows, table };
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
    return (
      row && { ...sheet.origin(row.number), raw: asCsv(row), ...(table.header && { header: asCsv(table.header) }) }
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

/** A row as a reject keeps it, from which csvReader can read it again. */
function asCsv({ cells }: SheetRow): string {
  return cells.map((text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)).join(",");
}

/** How many rows with a value are looked at, to find the header. */
const SAMPLE_ROWS = 100;

/** How the rows of a sheet become items. */
interface Table {
  readonly header: SheetRow | undefined;
  /** It throws a BadValue that names the column, the value and the reason. */
  readonly build: (row: SheetRow) => Item;
}

/** Why a sheet has no such table. */
export interface Mismatch {
  readonly row: number;
  readonly problem: string;
}

const ADVICE = 'If this row is not the header, declare `fields`, or set `range` to where the table starts, as in "A3".';

/** Decides from a sheet's first rows, of which there is at least one. */
function findTable(sample: readonly SheetRow[], range: Range, options: XlsxReaderOptions): Table | Mismatch {
  const { fields } = options;
  if (options.header !== false) return fields ? byFields(sample, fields, options) : byTitles(sample, options);
  if (!fields) return { header: undefined, build: byLetters };
  return { header: undefined, build: builder(bindByPosition(fields, range.left), options, sample) };
}

function byFields(sample: readonly SheetRow[], fields: Fields, options: XlsxReaderOptions): Table | Mismatch {
  let best: (Mismatch & { readonly found: number }) | undefined;
  for (const header of sample) {
    const titles = Array.from(header.cells, (title?: string) => title ?? "");
    const match = matchHeader(fields, titles);
    const problem = describeMismatch(match, titles.filter(Boolean));
    if (!problem) return { header, build: builder(match.bindings, options, sample.slice(sample.indexOf(header) + 1)) };
    const found = match.bindings.length;
    if (found > (best?.found ?? -1)) best = { row: header.number, problem, found };
  }
  return best ?? { row: 1, problem: "the sheet is empty." };
}

function byTitles([header, ...rows]: readonly SheetRow[], options: XlsxReaderOptions): Table | Mismatch {
  const titles = Array.from(header?.cells ?? [], (title?: string) => title?.trim() ?? "");
  const row = header?.number ?? 1;
  const repeated = describeRepeatedTitles(titles.filter(Boolean));
  if (repeated) return { row, problem: `${repeated} ${ADVICE}` };
  const untitled = ({ cells }: SheetRow): number => cells.findIndex((text, cell) => !titles[cell] && text?.trim());
  const strays = rows.map(untitled).filter((cell) => cell >= 0);
  if (strays.length > rows.length / 2) {
    return { row, problem: `column ${lettersOf(strays[0] ?? 0)} has values, and no title in this row. ${ADVICE}` };
  }
  const text = field.text();
  const bindings = titles.flatMap((name, cell) => (name ? [{ name, field: text, cell }] : []));
  const build = builder(bindings, options);
  return {
    header,
    build(row) {
      const cell = untitled(row);
      if (cell < 0) return build(row);
      throw new BadValue(
        `Column ${lettersOf(cell)} has a value and no title. To leave it out, give \`fields\` or \`range\`.`,
      );
    },
  };
}

function byLetters({ cells, kinds }: SheetRow): Item {
  const item: Item = {};
  cells.forEach((text, cell) => {
    if (kinds[cell] === "formula") throw notCalculated(lettersOf(cell));
    item[lettersOf(cell)] = text;
  });
  return item;
}

function builder(
  bindings: readonly Binding[],
  options: XlsxReaderOptions,
  sample: readonly SheetRow[] = [],
): (row: SheetRow) => Item {
  const texts = sample.map((row) => row.cells.map((text, cell) => (row.kinds[cell] === "text" ? text : "")));
  const shown = spellingsShown(bindings, texts);
  let kinds: readonly CellKind[] = [];
  // A field's spelling is for cells that hold text. A true number, date or boolean has none.
  const byKind = ({ name, field, cell }: Binding, at: number): Binding => {
    const own = ownKindOf(field);
    const spelled = spelledAs(field, shown[at]).parser(options);
    const plain = plainField(field).parser({ decimalMark: "." });
    const parse = (text: string): unknown => (kinds[cell] === own ? plain(text) : spelled(text));
    return { name, cell, field: own ? { ...field, parser: () => parse } : field };
  };
  const build = itemBuilder(bindings.map(byKind), options);
  return (row) => {
    ({ kinds } = row);
    const formula = kinds.includes("formula") && bindings.find(({ cell }) => kinds[cell] === "formula");
    if (formula) throw notCalculated(formula.name);
    for (const { cell } of bindings) row.cells[cell] ??= "";
    return build(row.cells);
  };
}

function ownKindOf(field: Field<unknown>): CellKind | undefined {
  if (isNumeric(field)) return field.options.implied ? undefined : "number";
  return field.type === "text" ? undefined : field.type === "boolean" ? "boolean" : "date";
}

function notCalculated(column: string): BadValue {
  return new BadValue(`Column ${show(column)} has a formula with no result. Open the workbook and save it again.`);
}
