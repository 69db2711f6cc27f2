import { ValidationError } from "../../../errors/errors.ts";
import { decodeItem, encodeItem, isJson } from "../../../item/item-codec.ts";
import { describeRefusal } from "../../../values/codec.ts";
import { blankItem, isPlainObject } from "../../../values/value-kinds.ts";
import type { ByteList } from "../byte-list.ts";
import type { Packing } from "./sort-step.ts";

// A value is a letter for its type, its text, and a NUL. An object with the first item's keys is its values, one after
// another. Any other item is WHOLE and one value.
const [TEXT, NUMBER, BIGINT, JSON_TEXT, ENCODED, WHOLE] = [0x74, 0x6e, 0x62, 0x6a, 0x65, 0x2a] as const;

export const itemPacking: Packing<readonly string[]> = {
  formOf: ({ records }, index) => (isPlainObject(records[index]) ? Object.keys(records[index]) : []),

  pack({ records }, index, keys, out) {
    const item = records[index];
    const start = out.length;
    if (addValues(item, keys, out)) return;
    out.length = start;
    out.push(WHOLE);
    addValue(item, out);
  },

  unpack(bodies, keys) {
    // Node's decoder is faster in its streaming mode.
    const text = new TextDecoder().decode(bodies[0]?.list.content(), { stream: true });
    let at = 0;
    const nextValue = (): unknown => {
      const start = at;
      at = text.indexOf("\0", start) + 1;
      return valueOf(text.charCodeAt(start), text.slice(start + 1, at - 1));
    };
    const blank = blankItem(keys);
    return bodies.map(() => {
      if (text.charCodeAt(at) === WHOLE) {
        at++;
        return nextValue();
      }
      const item = { ...blank };
      for (const key in item) item[key] = nextValue();
      return item;
    });
  },
};

/** Returns false if the item is not an object with just those keys. */
function addValues(item: unknown, keys: readonly string[], out: ByteList): boolean {
  if (!isPlainObject(item) || keys.length === 0) return false;
  let count = 0;
  for (const key in item) {
    if (key !== keys[count++]) return false;
    addValue(item[key], out);
  }
  return count === keys.length;
}

function addValue(value: unknown, out: ByteList): void {
  if (typeof value === "string") add(TEXT, value, out);
  else if (typeof value === "bigint") add(BIGINT, String(value), out);
  else if (typeof value === "number") add(NUMBER, Object.is(value, -0) ? "-0" : String(value), out);
  else if (isJson(value)) add(JSON_TEXT, JSON.stringify(value), out);
  else add(ENCODED, JSON.stringify(encoded(value)), out);
}

function add(type: number, text: string, out: ByteList): void {
  out.push(type);
  if (!out.pushPlain(text)) {
    if (text.includes("\0") || !text.isWellFormed()) {
      // JSON spells out both of these.
      out.length--;
      return add(JSON_TEXT, JSON.stringify(text), out);
    }
    out.pushText(text);
  }
  out.push(0);
}

function valueOf(type: number, text: string): unknown {
  if (type === TEXT) return text;
  if (type === NUMBER) return Number(text);
  if (type === BIGINT) return BigInt(text);
  return type === JSON_TEXT ? JSON.parse(text) : decodeItem(JSON.parse(text) as string);
}

function encoded(value: unknown): string {
  try {
    return encodeItem(value);
  } catch (error) {
    throw new ValidationError(`The item cannot be kept on disk for sorting. ${describeRefusal(error)}.`);
  }
}
