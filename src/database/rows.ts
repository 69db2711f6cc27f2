import type { Row } from "../domain/sql.ts";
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
  kept.set(id, make);
  return make;
}

/** One object literal, in which each name is a quoted string. There `__proto__` would set the prototype. */
function compiled(names: readonly string[]): RowMaker | undefined {
  if (names.includes("__proto__")) return undefined;
  const source = `return { ${names.map((name, at) => `${JSON.stringify(name)}: values[${at}]`).join(", ")} };`;
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    return new Function("values", source) as RowMaker;
  } catch (error) {
    // Node was started with --disallow-code-generation-from-strings.
    if (error instanceof EvalError) return undefined;
    throw error;
  }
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
