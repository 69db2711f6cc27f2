import type { InsertedRows } from "../../database/sent-statements.ts";
import type { Row } from "../../domain/sql.ts";
import { keyText } from "./key-order.ts";

/** At least this many keys are kept. */
const KEPT = 50_000;

/** The values of each key column in some rows. */
type Page = readonly (readonly unknown[])[];

/** The keys that a reader has fetched of late. An upsert of these adds no row, so a backfill needs no snapshot. */
export class FetchedKeys {
  readonly #names: readonly string[];
  readonly #pages: Page[] = [];
  #unindexed = 0;
  #recent = new Set<string>();
  #older = new Set<string>();
  #isDropped = false;

  constructor(names: readonly string[]) {
    this.#names = names;
  }

  /** For a step that has shown that it makes no such inserts. */
  drop(): void {
    this.#isDropped = true;
    this.#pages.length = 0;
  }

  /** Most steps never ask for the keys, so they are only set aside, and dropped if nobody has asked for long. */
  add(rows: readonly Row[]): void {
    if (this.#isDropped) return;
    this.#pages.push(this.#names.map((name) => rows.map((row) => row[name])));
    this.#unindexed += rows.length;
    if (this.#unindexed > 2 * KEPT) this.drop();
  }

  hasAll({ columns, values }: InsertedRows): boolean {
    this.#index();
    const places = this.#names.map((name) => columns.findIndex((column) => column.name === name));
    if (places.includes(-1)) return false;
    for (let row = 0; row < values.length; row += columns.length) {
      const member = memberFor(places.map((place) => values[row + place]));
      if (!this.#recent.has(member) && !this.#older.has(member)) return false;
    }
    return true;
  }

  #index(): void {
    for (const page of this.#pages.splice(0)) {
      if (this.#recent.size >= KEPT) [this.#older, this.#recent] = [this.#recent, new Set()];
      for (let row = 0; row < (page[0]?.length ?? 0); row++)
        this.#recent.add(memberFor(page.map((column) => column[row])));
    }
    this.#unindexed = 0;
  }
}

function memberFor(key: readonly unknown[]): string {
  const [value] = key;
  return key.length === 1 && (typeof value === "string" || typeof value === "number") ? String(value) : keyText(key);
}
