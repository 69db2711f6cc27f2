import { generate, numbered, numberedKeys } from "../../runtime/generated-code.ts";
import { putFew, type Put } from "../../values/put-bytes.ts";
import { Utf8Builder } from "../../values/utf8-builder.ts";
import { isPlainObject } from "../../values/value-kinds.ts";

/**
 * The buffer that all text formats fill, so that a thousand outputs do not each keep one of a chunk's size. Sharing is safe,
 * because each empties it, fills it and takes a copy in one synchronous call.
 */
export const recordBytes = new Utf8Builder();

/** One value of a record. */
export interface RecordColumn {
  readonly key: string;
  /** The text that precedes the value, such as a separator. */
  readonly before: string;
  /** Turns the item's value into what `put` is given. */
  readonly print?: ((value: unknown) => unknown) | undefined;
  readonly put: Put<unknown>;
}

/** Which keys an item may have: any, none but the columns', or just those, as a plain object. */
export type KeyRule = "any" | "no others" | "exactly these";

/**
 * The fast path of a text format: one generated function that writes an item in this layout. It gives up on an item whose
 * keys are unusual, or at whose values `print` or `put` gives up or throws. The format's plain path then writes that
 * item, or says what is wrong with it. Where no code may be generated, it gives up on every item.
 */
export function recordEncoder(columns: readonly RecordColumn[], ending: string, keyRule: KeyRule): Put<unknown> {
  const keys = columns.map(({ key }) => key);
  const interned = numberedKeys(keys);
  const texts = [...columns.map(({ before }) => before), ending].map((text) => Buffer.from(text));
  const putText = (at: number): string => {
    const length = texts[at]?.length ?? 0;
    return length === 0 ? "" : length === 1 ? `bytes[at++] = text${at};` : `at = putFew(bytes, at, text${at});`;
  };
  const steps = columns.map(({ print }, at) => {
    const value = print ? `print${at}(item[key${at}])` : `item[key${at}]`;
    return `${putText(at)} if ((at = put${at}(bytes, at, ${value})) < 0) return -1;`;
  });
  const source = `return (bytes, at, item) => {
    try { if (!fits(item, keys)) return -1; ${steps.join("\n")} ${putText(columns.length)} return at; } catch { return -1; }
  };`;
  const scope = {
    fits: KEY_RULES[keyRule],
    keys: keys.map((_, at) => interned[`key${at}`]),
    putFew,
    ...interned,
    ...numbered(
      "text",
      texts.map((bytes) => (bytes.length === 1 ? bytes[0] : bytes)),
    ),
    ...numbered(
      "print",
      columns.map(({ print }) => print),
    ),
    ...numbered(
      "put",
      columns.map(({ put }) => put),
    ),
  };
  return (columns.length <= MAX_COLUMNS && generate<Put<unknown>>(source, scope)) || (() => -1);
}

/** V8 does not optimise a function that is much longer. */
const MAX_COLUMNS = 500;

const KEY_RULES: Readonly<Record<KeyRule, (item: unknown, keys: readonly string[]) => boolean>> = {
  any: isObject,
  "no others": (item, keys) => isObject(item) && leadingKeys(item, keys) >= 0,
  "exactly these": (item, keys) =>
    isPlainObject(item) && item.toJSON === undefined && leadingKeys(item, keys) === keys.length,
};

function isObject(item: unknown): item is object {
  return typeof item === "object" && item !== null;
}

/** How many keys the item has if they are the first of `keys`, in that order, and otherwise -1. */
function leadingKeys(item: object, keys: readonly string[]): number {
  let count = 0;
  for (const key in item) if (key !== keys[count++]) return -1;
  return count;
}
