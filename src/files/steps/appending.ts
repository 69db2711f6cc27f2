import { JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import { rejectGroup } from "../../item/group-rules.ts";
import { sizeOf, Unreadable } from "../../item/item-reader.ts";
import { copyRecord, type CopyRecord, type Origins } from "../../item/raw-records.ts";
import { generate, numbered, returningObject } from "../../runtime/generated-code.ts";
import { show } from "../../values/bad-value.ts";
import { AppendedRows } from "./appended-rows.ts";
import { originsIn, type GatheredBatch, type Group } from "./gathered-batch.ts";
import type { Pairing } from "./open-matches.ts";

type Row = Readonly<Record<string, unknown>>;

/** What becomes of a left item that no right item matches. */
export type Unmatched = "reject" | "keep" | "drop";

/** Gives each left item with some values of the one right item that has its key. */
export class Appending implements Pairing<Row> {
  readonly isPerItem = true;
  readonly rows: AppendedRows;
  /** The keys of the right item, and the name that each gets. */
  readonly #keys: readonly string[];
  readonly names: readonly string[];
  readonly #unmatched: Unmatched;
  /** Stands for the right item that is not there. */
  readonly #nulls: Row;
  /** The keys of the first left item, and the fast path for items with just those. */
  #usual: { readonly keys: readonly string[]; readonly join: Join | undefined } | undefined;

  constructor(append: unknown, unmatched: Unmatched) {
    const pairs = pairsOf(append);
    this.#keys = pairs.map(([key]) => key);
    this.names = pairs.map(([, name]) => name);
    this.#unmatched = unmatched;
    this.#nulls = Object.fromEntries(this.#keys.map((key) => [key, null]));
    this.rows = new AppendedRows(this.names);
  }

  /** What a restart must find unchanged. */
  describe(): string {
    return JSON.stringify([this.#keys, this.names]);
  }

  pair(lefts: Group<unknown>, rights: Group<unknown>, _key: unknown, bytes: number, out: GatheredBatch<Row>): number {
    const { records, origins, from, to } = lefts;
    const count = rights.to - rights.from;
    out.bytes += bytes;
    if (from === to || (count === 0 && this.#unmatched === "drop")) return to - from;
    const right = count === 0 ? this.#nulls : (rights.records[rights.from] as Row);
    const fault = this.#faultOf(right, count);
    for (let at = from; at < to; at++) {
      if (fault === undefined) out.add(this.#join(records[at] as Row, right), 0, origins, at, rights);
      else {
        const record = new Unreadable(new ValidationError(fault, { origin: origins?.(at) }));
        out.add(record, sizeOf(record), origins, at);
      }
    }
    return 0;
  }

  reject(lefts: Group<unknown>, _rights: unknown, lost: string, out: GatheredBatch<Row>): void {
    for (const [at, origin] of originsIn(lefts).entries()) {
      const [record, locate] = rejectGroup([lefts.records[lefts.from + at]], [origin], lost);
      out.add(record, sizeOf(record), locate, 0);
    }
  }

  originsOf(batch: GatheredBatch<Row>): Origins {
    const [lefts, { records }, { rows }] = [batch.origins(), batch, this];
    const copy: CopyRecord = (at, form, out) =>
      form ? rows.copy(lefts, at, records[at] as Row, form, out) : copyRecord(lefts, at, form, out);
    return Object.assign((at: number) => lefts(at), { copy });
  }

  #faultOf(right: Row, count: number): string | undefined {
    if (count > 1) return `${count} records of the right input have this record's key, and only one can be appended.`;
    if (count === 0 && this.#unmatched === "reject") {
      return 'No record of the right input has this record\'s key. If none need, set `unmatched` to "keep" or "drop".';
    }
    for (const key of this.#keys) {
      if (right[key] === undefined)
        return `The matching record has no ${show(key)} to append. If it need not, give null.`;
    }
    return undefined;
  }

  #join(left: Row, right: Row): Row {
    const { keys, join } = (this.#usual ??= this.#usualFor(left));
    if (join && hasJust(left, keys)) return join(left, right);
    this.#refuseClash(left);
    return { ...left, ...Object.fromEntries(this.names.map((name, at) => [name, right[this.#keys[at] as string]])) };
  }

  #usualFor(left: Row): { keys: readonly string[]; join: Join | undefined } {
    this.#refuseClash(left);
    const keys = Object.keys(left);
    const values = [...keys.map((_, at) => `left[key${at}]`), ...this.#keys.map((_, at) => `right[from${at}]`)];
    const { body, scope } = returningObject([...keys, ...this.names], values);
    const join = generate<Join>(`return (left, right) => { ${body} };`, { ...scope, ...numbered("from", this.#keys) });
    return { keys, join };
  }

  #refuseClash(left: Row): void {
    const name = this.names.find((each) => Object.hasOwn(left, each));
    if (name !== undefined) throw this.rows.clash(name);
  }
}

type Join = (left: Row, right: Row) => Row;

function hasJust(item: Row, keys: readonly string[]): boolean {
  let count = 0;
  for (const key in item) if (key !== keys[count++]) return false;
  return count === keys.length;
}

function pairsOf(append: unknown): (readonly [key: string, name: string])[] {
  const pairs = Array.isArray(append)
    ? append.map((key: unknown) => [key, key] as const)
    : Object.entries<unknown>(typeof append === "object" ? { ...append } : {});
  const names = new Set(pairs.map(([, name]) => name));
  if (pairs.length > 0 && names.size === pairs.length && pairs.flat().every((each) => typeof each === "string")) {
    return pairs as [string, string][];
  }
  throw new JobDefinitionError(
    '`append` must list keys of the right items, as in ["paid"], or give each a name of its own, as in { amount: "paid" }.',
  );
}
