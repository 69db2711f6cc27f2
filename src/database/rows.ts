import { isDeepStrictEqual } from "node:util";
import type { Row } from "../domain/sql.ts";
import { DatabaseError } from "../errors/errors.ts";
import { generate, returningObject } from "../runtime/generated-code.ts";
import { MAX_BATCH_BYTES } from "../values/memory-size.ts";

/** Makes a row of values that stand in the order of its columns. */
export type RowMaker = (values: readonly unknown[]) => Row;

const MAX_KEPT = 100;

const kept = new Map<string, RowMaker>();

/** Kept from one result to the next, so that the pages of a table share their optimised code. */
export function rowMaker(names: readonly string[]): RowMaker {
  const id = names.join("\0");
  let make = kept.get(id);
  if (make) return make;
  if (kept.size >= MAX_KEPT) kept.clear();
  make = compiled(names) ?? ((values) => Object.fromEntries(names.map((name, at) => [name, values[at]])));
  if (new Set(names).size < names.length) make = refusingCollisions(names, make);
  kept.set(id, make);
  return make;
}

/** Columns of one name share a key. That loses nothing only while they agree, as the two sides of a join's condition do. */
function refusingCollisions(names: readonly string[], make: RowMaker): RowMaker {
  return (values) => {
    const row = make(values);
    const name = names.find((each, at) => !isDeepStrictEqual(row[each], values[at]));
    if (name === undefined) return row;
    const message = `The query has two columns named "${name}", with different values. Give each a name of its own with AS.`;
    throw new DatabaseError("fatal", undefined, message);
  };
}

function compiled(names: readonly string[]): RowMaker | undefined {
  const { body, scope } = returningObject(
    names,
    names.map((_, at) => `values[${at}]`),
  );
  return generate(`return (values) => { ${body} };`, scope);
}

/**
 * Counts the bytes of a result as its rows arrive. A query can be limited only in rows, and any of them may be huge, so
 * a driver drops those that come after {@link MAX_BATCH_BYTES}.
 */
export class RowMeter {
  /** Of the rows that were kept. */
  bytes = 0;
  count = 0;
  /** Whether a row was dropped. */
  isCut = false;
  /** Given for a cursor, whose rows cannot be asked for again. None is dropped: the server waits until this resolves. */
  readonly drain: ((rows: Row[]) => Promise<void>) | undefined;

  constructor(drain?: (rows: Row[]) => Promise<void>) {
    this.drain = drain;
  }

  get isFull(): boolean {
    return this.bytes >= MAX_BATCH_BYTES;
  }

  /** The mean size of a row. */
  get rowBytes(): number {
    return this.bytes / (this.count || 1);
  }

  /** Whether to keep the next row. Two are always kept, because a page's last row only shows that more follow. */
  admit(bytes = 0): boolean {
    if (this.isFull && this.count >= 2 && !this.drain) this.isCut = true;
    if (this.isCut) return false;
    this.count++;
    this.bytes += bytes;
    return true;
  }
}
