import { createHash } from "node:crypto";
import type { StepScope } from "../../domain/scope.ts";
import { ParseError } from "../../errors/errors.ts";
import type { Origin } from "../../errors/origin.ts";
import { MAX_BATCH_BYTES } from "../../item/batch-size.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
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
export class OpenSheets implements OpenFormat<Item, XlsxState> {
  readonly #book: Workbook;
  readonly #options: XlsxReaderOptions;
  readonly #scope: StepScope;
  readonly #hash = createHash("sha256");
  #waiting: Sheet[] = [];
  #sheetCount = 1;
  #rows: SheetRows | undefined;
  #current: OpenSheet | undefined;
  #hashedHeader: SheetRow | undefined;
  #count = 0;

  private constructor(book: Workbook, options: XlsxReaderOptions, scope: StepScope) {
    this.#book = book;
    this.#options = options;
    this.#scope = scope;
  }

  static async open(
    file: InputFile,
    state: XlsxState | undefined,
    options: XlsxReaderOptions,
    scope: StepScope,
  ): Promise<OpenSheets> {
    return closeOnError(
      new OpenSheets(await openWorkbook(await ZipParts.open(file, options), scope.signal), options, scope),
      async (open) => {
        await open.#choose();
        while (state && open.#count < state.count && (await open.#take(state.count - open.#count)));
        if (state && open.state().hash !== state.hash) {
          throw consumedInputChanged(`${file.path} has changed within its first ${state.count} records.`);
        }
        return open;
      },
    );
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    const taken = await this.#take(limit);
    if (!taken) return null;
    const [{ rows: sheet, table }, rows] = taken;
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

  state(): XlsxState {
    return { count: this.#count, hash: this.#hash.copy().digest().toString("base64url", 0, 16) };
  }

  progress(): number {
    return 1 - (this.#waiting.length + 1 - (this.#current?.rows.progress ?? 1)) / this.#sheetCount;
  }

  async close(): Promise<void> {
    this.#book.strings.close();
    await this.#rows?.stop();
  }

  async #take(limit: number): Promise<[OpenSheet, SheetRow[]] | undefined> {
    for (;;) {
      const current = this.#current;
      const count = await current?.rows.fillTo(Math.min(limit, 1000), this.#scope.signal, MAX_BATCH_BYTES);
      if (current && count) {
        const rows = current.rows.ready.splice(0, count);
        this.#addToHash(current.table.header, rows);
        this.#count += rows.length;
        return [current, rows];
      }
      const next = this.#waiting.shift();
      if (!next) return undefined;
      const opened = await this.#openSheet(next);
      if (opened instanceof Error) throw opened;
      this.#current = opened;
    }
  }

  /** The titles give the values their meaning, so each sheet's are hashed with its first record. */
  #addToHash(header: SheetRow | undefined, rows: readonly SheetRow[]): void {
    let text = "";
    for (const { cells } of header && header !== this.#hashedHeader ? [header, ...rows] : rows) {
      text += `${cells.join("\0")}\x01`;
      if (text.length < HASHED_AT_ONCE) continue;
      this.#hash.update(text);
      text = "";
    }
    this.#hash.update(text);
    this.#hashedHeader = header;
  }

  async #choose(): Promise<void> {
    const { sheet } = this.#options;
    const visible = this.#book.sheets.filter(({ isVisible }) => isVisible);
    if (sheet === undefined) return this.#chooseFirst(visible.length > 0 ? visible : this.#book.sheets);
    this.#waiting = sheet === "*" ? visible : [sheet].flat().map((wanted) => this.#find(wanted));
    this.#sheetCount = this.#waiting.length || 1;
  }

  /** Passes over empty sheets and, where `fields` show which is meant, over a cover or notes. */
  async #chooseFirst(sheets: readonly Sheet[]): Promise<void> {
    let mismatch: Error | undefined;
    for (const [index, sheet] of sheets.entries()) {
      const opened = await this.#openSheet(sheet);
      if (opened instanceof Error) {
        mismatch ??= opened;
        if (!this.#options.fields) break;
      } else if (opened) {
        this.#current = opened;
        const rest = sheets.slice(index + 1).map(({ name }) => name);
        const warning = `${this.#book.parts.path}: reading the sheet ${show(sheet.name)}, and not ${listTitles(rest)}.`;
        if (rest.length > 0) this.#scope.log.warn(`${warning} Set \`sheet\` to choose.`);
        return;
      }
    }
    if (mismatch) throw mismatch;
  }

  #find(wanted: string | number): Sheet {
    const { sheets, parts } = this.#book;
    const isWanted = ({ name }: Sheet): boolean => name.trim().toLowerCase() === String(wanted).trim().toLowerCase();
    const sheet =
      typeof wanted === "number"
        ? sheets[wanted - 1]
        : (sheets.find(({ name }) => name === wanted) ?? sheets.find(isWanted));
    if (sheet) return sheet;
    const names = listTitles(sheets.map(({ name }) => name));
    throw unreadableFile(parts.path, `it has no sheet ${JSON.stringify(wanted)}. It has ${names}. Check \`sheet\`.`);
  }

  /** Undefined for an empty sheet, and an error for one that has some other table. */
  async #openSheet(sheet: Sheet): Promise<OpenSheet | Error | undefined> {
    const range = rangeOf(this.#options.range);
    await this.#rows?.stop();
    const rows = (this.#rows = new SheetRows(this.#book, sheet, range, this.#options.maxRecordSize));
    await rows.fillTo(SAMPLE_ROWS, this.#scope.signal);
    if (rows.ready.length === 0) return undefined;
    const table = findTable(rows.ready.slice(0, SAMPLE_ROWS), range, this.#options);
    if ("problem" in table) return malformedFile(rows.origin(table.row), table.problem);
    if (table.header) rows.ready.splice(0, rows.ready.indexOf(table.header) + 1);
    return { rows, table };
  }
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
  const bindings = bindByPosition(fields, range.left);
  return { header: undefined, build: builder(bindings, options, sample) };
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
  const build = builder(
    titles.flatMap((name, cell) => (name ? [{ name, field: text, cell }] : [])),
    options,
  );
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
    const [own, spelled, plain] = [
      ownKindOf(field),
      spelledAs(field, shown[at]).parser(options),
      plainField(field).parser({ decimalMark: "." }),
    ];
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
