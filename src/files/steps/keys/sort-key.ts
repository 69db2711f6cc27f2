import { DataError, JobDefinitionError, ValidationError } from "../../../errors/errors.ts";
import type { Origin } from "../../../errors/origin.ts";
import { Unreadable } from "../../../item/item-reader.ts";
import { BadValue, show } from "../../../values/bad-value.ts";
import { checkChoice } from "../../../values/option-checks.ts";
import type { Decimal } from "../../../values/value-kinds.ts";
import type { ByteList } from "../byte-list.ts";
import { addNumber, addText, addTime, invert } from "./key-values.ts";

/** The name of an item's field that holds a `Value`, or a function that gives one. */
export type Selector<Item, Value> = NameOf<Item, Value> | ((item: Item) => Value | null);

type NameOf<Item, Value> = {
  [Name in keyof Item & string]-?: MayBe<Item[Name], Value> extends true ? Name : never;
}[keyof Item & string];

type MayBe<Type, Value> = unknown extends Type ? true : [Extract<Type, Value>] extends [never] ? false : true;

/**
 * One key of an order. It says how its values compare, since a decimal and a date are strings too.
 *
 * - `text`: by Unicode code point, whatever the locale.
 * - `number`: exactly. Numbers, bigints, decimal strings and big.js numbers may be mixed, and false is less than true.
 * - `time`: as instants. ISO dates and times with any offset, and Dates.
 */
export type SortKey<Item> = KeyOptions &
  (
    | { readonly text: Selector<Item, string> }
    | { readonly number: Selector<Item, number | bigint | string | boolean | Decimal> }
    | { readonly time: Selector<Item, string | Date> }
  );

interface KeyOptions {
  readonly descending?: boolean | undefined;
  /** Where null goes, in either direction. The default is last. */
  readonly nulls?: "first" | "last" | undefined;
}

const ADDERS = { text: addText, number: addNumber, time: addTime };

interface Part<Item> {
  readonly name: string;
  readonly type: keyof typeof ADDERS;
  readonly valueOf: (item: Item) => unknown;
  readonly add: (value: unknown, out: ByteList) => void;
  readonly descending: boolean;
  readonly nullByte: number;
}

/** An order of items, as bytes that compare as the items do. */
export class Order<Item> {
  readonly #parts: readonly Part<Item>[];

  constructor(by: readonly SortKey<Item>[]) {
    if (!Array.isArray(by) || by.length === 0) throw notAKey();
    this.#parts = by.map(partOf<Item>);
  }

  /** For example `text "city", number "amount" descending`. Orders without `names` compare if they read the same. */
  describe(names = true): string {
    const describePart = ({ name, type, descending, nullByte }: Part<Item>): string =>
      [type, names && name, descending && "descending", nullByte === 0 && "nulls first"].filter(Boolean).join(" ");
    return this.#parts.map(describePart).join(", ");
  }

  /** Adds the item's key, and returns whether any part of it is null. Throws a ValidationError for a value unfit. */
  addKey(item: Item, out: ByteList): boolean {
    let hasNull = false;
    for (const { name, type, valueOf, add, descending, nullByte } of this.#parts) {
      const value = valueOf(item);
      if (value === null || (value === "" && type !== "text")) {
        out.push(nullByte);
        hasNull = true;
        continue;
      }
      const start = out.length;
      try {
        if (value === undefined) throw new BadValue("There is no such value. If there need not be, give null for it.");
        add(value, out);
      } catch (error) {
        throw error instanceof BadValue ? new ValidationError(`Key ${name}: ${error.message}`) : error;
      }
      if (descending) invert(out, start);
    }
    return hasNull;
  }
}

function partOf<Item>(key: SortKey<Item>, index: number): Part<Item> {
  const { descending = false, nulls, ...rest } = { ...key };
  const [[type, selector] = [], ...others] = Object.entries<unknown>(rest);
  const isType = type === "text" || type === "number" || type === "time";
  if (!isType || others.length > 0 || !["string", "function"].includes(typeof selector)) throw notAKey();
  checkChoice(descending, "descending", [true, false]);
  checkChoice(nulls, "nulls", ["first", "last"]);
  const name = typeof selector === "string" ? show(selector) : `#${index + 1}`;
  const valueOf = select(selector as Parameters<typeof select<Item>>[0]);
  return { name, type, valueOf, add: ADDERS[type], descending, nullByte: nulls === "first" ? 0x00 : 0xff };
}

/** The function that a selector stands for. */
export function select<Item>(selector: (keyof Item & string) | ((item: Item) => unknown)): (item: Item) => unknown {
  return typeof selector === "function" ? selector : (item) => item?.[selector];
}

function notAKey(): JobDefinitionError {
  return new JobDefinitionError(
    "`by` must list keys that say how they compare, as in " +
      '[{ text: "city" }, { time: "day", nulls: "first" }, { number: "amount", descending: true }].',
  );
}

/** The Unreadable for a record whose key is invalid. An error that is not about the record is thrown again. */
export function unfit(error: unknown, origin: Origin | undefined): Unreadable {
  if (!(error instanceof DataError)) throw error;
  return new Unreadable(new ValidationError(error.message, { origin }));
}
