import { ValidationError } from "../../../errors/errors.ts";
import { decodeItem, encodeItem, isJson } from "../../../item/item-codec.ts";
import { generate, returningObject } from "../../../runtime/generated-code.ts";
import { plainEnd, utf8Of } from "../../../values/byte-scan.ts";
import { describeRefusal } from "../../../values/codec.ts";
import { decimal, Decimal } from "../../../values/decimal.ts";
import { stopsAt } from "../../../values/put-bytes.ts";
import { blankItem, isPlainObject } from "../../../values/value-kinds.ts";
import type { ByteList } from "../../../values/byte-list.ts";
import type { Packing } from "./sort-step.ts";

// A value is a letter for its type, its text, and a NUL. An object with the first item's keys is its values, one after
// another. Any other item is WHOLE and one value.
const [TEXT, NUMBER, BIGINT, DECIMAL, JSON_TEXT, ENCODED, WHOLE] = [0x74, 0x6e, 0x62, 0x64, 0x6a, 0x65, 0x2a] as const;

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
    const list = bodies[0]?.list;
    if (!list) return [];
    const values = new Values(list);
    const build = builders.get(keys) ?? builderOf(keys);
    builders.set(keys, build);
    return bodies.map(() => (values.takeWhole() ? values.next() : build(values)));
  },
};

type Build = (values: Values) => object;

const builders = new WeakMap<readonly string[], Build>();

/** Makes an object with `keys` of the next values. */
function builderOf(keys: readonly string[]): Build {
  const blank = blankItem(keys);
  const plain: Build = (values) => {
    const item = { ...blank };
    for (const key in item) item[key] = values.next();
    return item;
  };
  const { body, scope } = returningObject(keys, Array<string>(keys.length).fill("values.next()"));
  return generate<Build>(`return (values) => { ${body} };`, scope) ?? plain;
}

/** Takes one value after another from packed bodies. */
class Values {
  readonly #list: ByteList;
  /** A character for each byte. Where those are ASCII, a slice of this is their text. */
  readonly #latin1: string;
  #at = 0;

  constructor(list: ByteList) {
    // A scan of four bytes at a time reads past the last NUL.
    list.reserve(3);
    this.#list = list;
    this.#latin1 = list.content().toString("latin1");
  }

  /** Moves past the mark of an item that is one value, if that is next. */
  takeWhole(): boolean {
    const isWhole = this.#list.bytes[this.#at] === WHOLE;
    if (isWhole) this.#at++;
    return isWhole;
  }

  next(): unknown {
    const { bytes, view } = this.#list;
    const type = bytes[this.#at] as number;
    const start = this.#at + 1;
    const stop = plainEnd(view, start, 0, 0);
    const end = bytes[stop] === 0 ? stop : this.#latin1.indexOf("\0", stop);
    this.#at = end + 1;
    return valueOf(type, end === stop ? this.#latin1.slice(start, end) : utf8Of(bytes, start, end));
  }
}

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
  else if (value instanceof Decimal) add(DECIMAL, value.toString(), out);
  else if (isJson(value)) add(JSON_TEXT, JSON.stringify(value), out);
  else add(ENCODED, JSON.stringify(encoded(value)), out);
}

const AT_NUL = stopsAt("\0");

function add(type: number, text: string, out: ByteList): void {
  out.push(type);
  if (out.pushShort(text, AT_NUL)) return out.push(0);
  // JSON spells out both a NUL and half of a surrogate pair.
  out.length--;
  add(JSON_TEXT, JSON.stringify(text), out);
}

function valueOf(type: number, text: string): unknown {
  if (type === TEXT) return text;
  if (type === NUMBER) return Number(text);
  if (type === BIGINT) return BigInt(text);
  if (type === DECIMAL) return decimal(text);
  return type === JSON_TEXT ? JSON.parse(text) : decodeItem(JSON.parse(text) as string);
}

function encoded(value: unknown): string {
  try {
    return encodeItem(value);
  } catch (error) {
    throw new ValidationError(`The item cannot be kept on disk for sorting. ${describeRefusal(error)}.`);
  }
}
