import { inspect } from "node:util";
import { JobDefinitionError } from "../domain/errors.ts";
import type { Column, Table, Transaction } from "../domain/transaction.ts";
import type { ItemWriter } from "../item/item-writer.ts";
import { findColumn } from "./columns.ts";
import type { DatabaseOption } from "./database.ts";

/**
 * Inserts each item as a row, with a column for each of its keys. A key that an item lacks, or whose value is
 * undefined, gets the column's default. On PostgreSQL it uses COPY wherever that gives the same result as INSERT.
 */
export function tableWriter<Item extends object = object>(
  name: string,
  options: DatabaseOption = {},
): ItemWriter<Item> {
  return {
    kind: `table ${name}`,
    databases: [options.database],
    async open(_state, { target }) {
      const table = await target.table(name);
      if (!table.durable) {
        throw new JobDefinitionError(
          `Table ${table.name} is UNLOGGED. A crash of the server would empty it and keep the checkpoint, so rows ` +
            `would be lost. Run: ALTER TABLE ${table.name} SET LOGGED`,
        );
      }
      const inserter = new Inserter(table);
      return { pipelined: true, write: (items, { tx }) => inserter.insert(items, tx) };
    },
  };
}

class Inserter {
  readonly #table: Table;
  /** The keys of the last item, and their columns. Items nearly always have the same ones, in the same order. */
  #keys: readonly string[] = [];
  #columns: readonly Column[] = [];

  constructor(table: Table) {
    this.#table = table;
  }

  /** One insert for each run of items with the same keys, so that rows arrive in the items' order. */
  insert(items: readonly object[], tx: Transaction): void {
    // Room for all at once is much cheaper than growing.
    let values = Array<unknown>(items.length * this.#keys.length);
    let length = 0;
    for (let index = 0; index < items.length; index++) {
      const item = items[index] as Record<string, unknown>;
      if (!collect(item, this.#keys, values, length)) {
        const keys = this.#keysOf(item);
        if (keys.length !== this.#keys.length || !keys.every((key) => this.#keys.includes(key))) {
          this.#send(values, length, tx);
          [values, length] = [[], 0];
          this.#use(keys);
        }
        for (const [at, key] of this.#keys.entries()) values[length + at] = item[key];
      }
      length += this.#keys.length;
    }
    this.#send(values, length, tx);
  }

  #send(values: unknown[], length: number, tx: Transaction): void {
    values.length = length;
    if (length > 0) tx.insert(this.#table, this.#columns, values);
  }

  #keysOf(item: Record<string, unknown>): string[] {
    const isRow = typeof item === "object" && item !== null && !Array.isArray(item);
    const keys = isRow ? Object.keys(item).filter((key) => item[key] !== undefined) : [];
    if (keys.length > 0) return keys;
    throw new JobDefinitionError(
      `tableWriter needs objects with a key for each column, and was given ${inspect(item)}.`,
    );
  }

  #use(keys: readonly string[]): void {
    const columns = keys.map((key) => findColumn(this.#table, key));
    const twice = columns.find((column, index) => columns.indexOf(column) !== index);
    if (twice)
      throw new JobDefinitionError(`Two keys of an item both name column "${twice.name}" of ${this.#table.name}.`);
    [this.#keys, this.#columns] = [keys, columns];
  }
}

/** Puts the item's values at `start`, and returns whether it has just these keys in this order. */
function collect(item: Record<string, unknown>, keys: readonly string[], values: unknown[], start: number): boolean {
  let count = 0;
  for (const key in item) {
    const value = item[key];
    if (value === undefined) continue;
    if (key !== keys[count]) return false;
    values[start + count++] = value;
  }
  return count === keys.length && count > 0;
}
