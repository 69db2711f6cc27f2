import type { Column } from "../domain/transaction.ts";
import { generate, numbered, numberedKeys } from "../runtime/generated-code.ts";

/** A kernel in the manner of values/put-bytes.ts: it returns the position after the value, or -1 to give up. */
export type Put = (bytes: Buffer, at: number, value: unknown) => number;

/** The same for a row, which is known by its index. */
export type PutRow = (bytes: Buffer, at: number, index: number) => number;

/** Where items have the value of each column, and what turns one that is not null into the form that the column takes. */
export interface ItemLayout {
  readonly columns: readonly Column[];
  readonly keys: readonly string[];
  readonly converters: readonly (((value: unknown) => unknown) | undefined)[];
}

/** How a format writes the values of a row. */
export interface RowFormat {
  readonly puts: readonly Put[];
  readonly putNull: (bytes: Buffer, at: number) => number;
  /** The byte that follows each value. */
  readonly separator?: number;
}

type PutItem = (bytes: Buffer, at: number, item: unknown) => number;

const encoders = new WeakMap<ItemLayout, PutItem | undefined>();

/**
 * Encodes items with no rows in between. It gives up on one that lacks a value or has a bad one, for which the plain path
 * has the right columns or the right error. A layout has one format, which is asked for once.
 */
export function itemEncoder(layout: ItemLayout, format: () => RowFormat, items: readonly object[]): PutRow | undefined {
  if (!encoders.has(layout)) encoders.set(layout, compiled(layout, format()));
  const putItem = encoders.get(layout);
  return putItem && ((bytes, at, index) => putItem(bytes, at, items[index]));
}

/** Each column has calls of its own, so that V8 can inline its converter and its kernel. */
function compiled({ keys, converters }: ItemLayout, { puts, putNull, separator }: RowFormat): PutItem | undefined {
  const steps = converters.map(
    (convert, n) => `
      value = item[key${n}];
      if (value === undefined) return -1;
      if (value === null ${convert ? `|| (value = convert${n}(value)) === null` : ""}) at = putNull(bytes, at);
      else if ((at = put${n}(bytes, at, value)) < 0) return -1;
      ${separator === undefined ? "" : `bytes[at++] = ${separator};`}`,
  );
  const source = `return (bytes, at, item) => { try { let value; ${steps.join("")} return at; } catch { return -1; } };`;
  const scope = { putNull, ...numberedKeys(keys), ...numbered("convert", converters), ...numbered("put", puts) };
  return generate(source, scope);
}

/**
 * The buffer that all encoders write to, which is safe because they are synchronous and copy what they keep. It starts
 * large, since a write past its end slows a kernel for good, and memory that is never touched costs nothing.
 */
export const scratch = { bytes: Buffer.allocUnsafeSlow(4 * 2 ** 20) };

/** If what was written from `start` up to `end` did not fit, makes room and returns true: it must be written again. */
export function grewFor(start: number, end: number): boolean {
  if (end <= scratch.bytes.length) return false;
  const larger = Buffer.allocUnsafeSlow(Math.ceil(1.5 * end));
  scratch.bytes.copy(larger, 0, 0, start);
  scratch.bytes = larger;
  return true;
}
