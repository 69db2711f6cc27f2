import { inspect } from "node:util";
import type { ItemLayout } from "../database/row-encoder.ts";
import { itemToJson } from "../domain/reject.ts";
import type { Row } from "../domain/sql.ts";
import type { Column, Table } from "../domain/transaction.ts";
import { JobDefinitionError, ValidationError } from "../errors/errors.ts";
import { refuseMisspeltColumns } from "../item/misspelt-columns.ts";
import { blankItem } from "../values/value-kinds.ts";
import { rowConverter, valueConverter, type Mapping } from "./column-values.ts";
import { findColumn } from "./columns.ts";

/** Consecutive items that have values for the same columns, as rows. */
export interface Run {
  readonly columns: readonly Column[];
  /** The rows, one after another. */
  readonly values: readonly unknown[];
  /** The index of the first row's item. */
  readonly first: number;
}

export function sizeOf({ columns, values }: Run): number {
  return values.length / columns.length;
}

export function rowsBetween({ columns, values, first }: Run, from: number, to: number): Run {
  return { columns, values: values.slice(from * columns.length, to * columns.length), first: first + from };
}

/** Each row's values in some of its columns. */
export function valuesIn(run: Run, wanted: readonly Column[]): unknown[][] {
  const places = wanted.map((column) => run.columns.indexOf(column));
  const width = run.columns.length;
  return Array.from({ length: sizeOf(run) }, (_, row) => places.map((place) => run.values[row * width + place]));
}

/** Refuses items that lack a value by which their rows are to be found. */
export function requireColumns(run: Run, required: readonly Column[], table: Table): void {
  const absent = required.find((column) => !run.columns.includes(column));
  if (absent)
    throw new ValidationError(`The item has no "${absent.name}", by which its row in ${table.name} is found.`);
}

/** The run with only some of its columns. */
function narrowed(run: Run, columns: readonly Column[]): Run & { values: unknown[] } {
  return { columns, values: valuesIn(run, columns).flatMap((row) => row), first: run.first };
}

/**
 * Turns items into rows, with each value in the form that its column takes. A key whose value is undefined is taken to be
 * absent, and so is one for a generated column, unless rows are found by that.
 */
export class ItemRows {
  readonly #table: Table;
  readonly #chosen: readonly (readonly [key: string, Column])[] | undefined;
  readonly #blank: Row;
  readonly #mapping: Mapping;
  readonly #finding: readonly Column[];
  /** The keys of the last item, and their columns. Items nearly always have the same ones, in the same order. */
  #keys: readonly string[] = [];
  #columns: readonly Column[] = [];
  /** Those of them that are written. */
  #written: readonly Column[] = [];
  #convert: (values: unknown[]) => void = () => undefined;
  #layout: ItemLayout | undefined;
  #isChoiceChecked = false;

  /** Without `chosen`, every key of an item must name a column. */
  constructor(
    table: Table,
    chosen: ReadonlyMap<string, Column> | undefined,
    mapping: Mapping,
    finding: readonly Column[] = [],
  ) {
    this.#table = table;
    this.#mapping = mapping;
    this.#finding = finding;
    this.#chosen = chosen && [...chosen];
    this.#blank = blankItem(this.#chosen?.map(([, { name }]) => name) ?? []);
    if (chosen) this.#refuseDoubles([...chosen.values()]);
  }

  /** A run for each sequence of items with the same keys, so that rows stay in the items' order. */
  runsOf(items: readonly object[]): Run[] {
    const runs: Run[] = [];
    if (!this.#isChoiceChecked) this.#checkChoice(items);
    // Room for all at once is much cheaper than growing.
    let values = Array<unknown>(items.length * this.#keys.length);
    let [first, length] = [0, 0];
    for (let index = 0; index < items.length; index++) {
      const item = this.#choose(items[index] as Row);
      if (!collect(item, this.#keys, values, length)) {
        const keys = keysOf(item);
        if (keys.length === 0) throw noRow(items[index]);
        if (keys.length !== this.#keys.length || !keys.every((key) => this.#keys.includes(key))) {
          this.#end(runs, values, length, first);
          [values, first, length] = [[], index, 0];
          this.#use(keys);
        }
        for (const [at, key] of this.#keys.entries()) values[length + at] = item[key];
      }
      length += this.#keys.length;
    }
    this.#end(runs, values, length, first);
    return runs;
  }

  /**
   * How to take the items' values without making rows, if they would be one run with the columns of the last. The caller
   * must see that none of those values is undefined.
   */
  layoutOf(items: readonly object[]): ItemLayout | undefined {
    const [keys, chosen] = [this.#keys, this.#chosen];
    if (keys.length === 0) return undefined;
    if (chosen ? chosen.length > keys.length : !items.every((item) => hasJust(item, keys))) return undefined;
    const keyOf = (column: Column): string | undefined =>
      chosen ? chosen.find(([, each]) => each === column)?.[0] : keys[this.#columns.indexOf(column)];
    return (this.#layout ??= {
      columns: this.#written,
      keys: this.#written.map((column) => keyOf(column) as string),
      converters: this.#written.map((column) => valueConverter(column, this.#mapping)),
    });
  }

  #end(runs: Run[], values: unknown[], length: number, first: number): void {
    values.length = length;
    if (length === 0) return;
    const all = { columns: this.#columns, values, first };
    const run = this.#written.length < all.columns.length ? narrowed(all, this.#written) : all;
    this.#convert(run.values);
    runs.push(run);
  }

  #checkChoice(items: readonly object[]): void {
    const keys = this.#chosen?.map(([key]) => key) ?? [];
    const isColumn = (key: string): boolean => this.#table.columns.some(({ name }) => name === key);
    refuseMisspeltColumns(items.filter(isRow), keys, `tableWriter for ${this.#table.name}`, isColumn);
    this.#isChoiceChecked = true;
  }

  #choose(item: Row): Row {
    if (!this.#chosen) return item;
    const row = { ...this.#blank };
    for (const [key, { name }] of this.#chosen) row[name] = item[key];
    return row;
  }

  #use(keys: readonly string[]): void {
    const columns = keys.map((key) => findColumn(this.#table, key));
    this.#refuseDoubles(columns);
    const written = columns.filter((column) => !column.generated || this.#finding.includes(column));
    [this.#keys, this.#columns, this.#written] = [keys, columns, written.length > 0 ? written : columns];
    this.#convert = rowConverter(this.#written, this.#mapping);
    this.#layout = undefined;
  }

  #refuseDoubles(columns: readonly Column[]): void {
    const twice = columns.find((column, index) => columns.indexOf(column) !== index);
    if (!twice) return;
    throw new JobDefinitionError(`Two keys of an item both name column "${twice.name}" of ${this.#table.name}.`);
  }
}

function isRow(item: unknown): boolean {
  return typeof item === "object" && item !== null && !Array.isArray(item);
}

function keysOf(item: Row): string[] {
  return isRow(item) ? Object.keys(item).filter((key) => item[key] !== undefined) : [];
}

function noRow(item: unknown): Error {
  return new JobDefinitionError(
    `tableWriter needs objects with a key for each column, and was given ${inspect(item)}.`,
  );
}

function hasJust(item: object, keys: readonly string[]): boolean {
  let count = 0;
  for (const key in item) if (key !== keys[count++]) return false;
  return count === keys.length;
}

/** Puts the item's values at `start`, and returns whether it has just these keys in this order. */
function collect(item: Row, keys: readonly string[], values: unknown[], start: number): boolean {
  let count = 0;
  for (const key in item) {
    const value = item[key];
    if (value === undefined) continue;
    if (key !== keys[count]) return false;
    values[start + count++] = value;
  }
  return count === keys.length && count > 0;
}

/**
 * Cuts a run wherever a key comes again, since one statement can change a row only once. A needless cut does no harm,
 * so keys are compared loosely. Those that only the database knows to be equal make it refuse, or miscount.
 */
export function withDistinctKeys(run: Run, key: readonly Column[]): Run[] {
  const places = key.map((column) => run.columns.indexOf(column));
  const [width, size] = [run.columns.length, sizeOf(run)];
  const runs: Run[] = [];
  const seen = new Set<unknown>();
  let from = 0;
  for (let row = 0; row < size; row++) {
    const parts = places.map((place) => loosely(run.values[row * width + place]));
    const identity = parts.length === 1 ? parts[0] : parts.join();
    if (seen.has(identity)) {
      runs.push(rowsBetween(run, from, row));
      from = row;
      seen.clear();
    }
    seen.add(identity);
  }
  return from === 0 ? [run] : [...runs, rowsBetween(run, from, size)];
}

function loosely(value: unknown): string | number {
  if (typeof value === "number") return value;
  const text = (typeof value === "string" ? value : itemToJson(value).replaceAll('"', "")).trim().toLowerCase();
  return text.length < 16 && Number.isFinite(Number(text)) ? Number(text) : text;
}
