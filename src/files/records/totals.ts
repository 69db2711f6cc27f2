import { JobDefinitionError } from "../../errors/errors.ts";
import { inColumn } from "../../values/bad-value.ts";
import { checkCount } from "../../values/option-checks.ts";
import { decimalParser } from "../fields/numbers.ts";
import { scaledText, valueText } from "../fields/value-text.ts";

/** A figure that is added up over a file's records. */
export interface Total<Item> {
  /** What one record adds. Null and undefined add nothing. */
  readonly of: (item: Item) => unknown;
  /** Whether a record that cannot be read adds one all the same. */
  readonly countsUnreadable?: boolean;
  /** How many of the sum's last digits are kept. */
  readonly digits?: number | undefined;
}

/** What is added up: the value under a key of each record, or what a function makes of the record. */
type Addend<Item, Key> = Key | ((item: Item) => unknown);

type Holding<Key extends string> = [Key] extends [never] ? unknown : { readonly [K in Key]: unknown };

function pick<Item>(of: Addend<Item, string>): (item: Item) => unknown {
  return typeof of === "string" ? (item) => Reflect.get(Object(item), of) : of;
}

/** The control totals that a header or trailer record can hold. All are exact. */
export const total = {
  /** The number of records, or of those that `where` picks. */
  count: <Item = unknown>(where?: (item: Item) => boolean): Total<Item> =>
    where ? { of: (item) => (where(item) ? 1 : 0) } : { of: () => 1, countsUnreadable: true },

  /** The sum of a number, a bigint, a decimal string or a big.js number. */
  sum: <Item = unknown, Key extends string = never>(of: Addend<Item, Key>): Total<Item & Holding<Key>> => ({
    of: pick(of),
  }),

  /** A hash total: the last `digits` digits of the sum of a value such as an account number. */
  hash: <Item = unknown, Key extends string = never>(
    of: Addend<Item, Key>,
    { digits }: { readonly digits: number },
  ): Total<Item & Holding<Key>> => {
    checkCount(digits, "digits");
    return { of: pick(of), digits };
  },
};

/** Each total so far, as a decimal string. */
export type Sums = Readonly<Record<string, string>>;

/** `units` of ten to the power of minus `scale`. */
interface Amount {
  readonly units: bigint;
  readonly scale: number;
}

const ONE: Amount = { units: 1n, scale: 0 };

const plainNumber = decimalParser(undefined, {});

/** Totals in the making. */
export class Tally<Item> {
  readonly #totals: readonly (readonly [string, Total<Item>])[];
  #sums: readonly Amount[];

  constructor(totals: Readonly<Record<string, Total<Item>>> = {}, sums?: Sums) {
    this.#totals = Object.entries(totals);
    this.#sums = this.#totals.map(([name]) => {
      if (!sums || sums[name] !== undefined) return amountOf(sums?.[name]);
      throw new JobDefinitionError(
        `The total "${name}" was added after this step began, so it would miss the committed records. ` +
          "Take it out, or run the job anew with a different identifying parameter.",
      );
    });
  }

  /** Adds to every total or, if it throws, to none. */
  add(item: Item): void {
    this.#sums = this.#totals.map(([name, { of }], at) => {
      try {
        return plus(this.#sums[at], amountOf(of(item)));
      } catch (error) {
        throw inColumn(name, error);
      }
    });
  }

  addUnreadable(): void {
    this.#sums = this.#sums.map((sum, at) => (this.#totals[at]?.[1].countsUnreadable ? plus(sum, ONE) : sum));
  }

  sums(): Sums {
    return Object.fromEntries(this.#totals.map(([name, { digits }], at) => [name, textOf(this.#sums[at], digits)]));
  }
}

/** Whether two numbers are equal, whatever their types and their trailing zeros. */
export function isSameAmount(a: unknown, b: unknown): boolean {
  const { units, scale } = amountOf(b);
  return plus(amountOf(a), { units: -units, scale }).units === 0n;
}

function amountOf(value: unknown): Amount {
  if (typeof value === "number" && Number.isSafeInteger(value)) return { units: BigInt(value), scale: 0 };
  const text = plainNumber(valueText(value) || "0");
  const point = text.indexOf(".");
  if (point < 0) return { units: BigInt(text), scale: 0 };
  return { units: BigInt(text.slice(0, point) + text.slice(point + 1)), scale: text.length - point - 1 };
}

function plus(a: Amount | undefined, b: Amount): Amount {
  if (!a) return b;
  if (a.scale === b.scale) return { units: a.units + b.units, scale: a.scale };
  return a.scale < b.scale
    ? plus(b, a)
    : { units: a.units + b.units * 10n ** BigInt(a.scale - b.scale), scale: a.scale };
}

function textOf({ units, scale }: Amount = amountOf(0), digits: number | undefined): string {
  const modulus = digits === undefined ? undefined : 10n ** BigInt(digits + scale);
  return scaledText(modulus === undefined ? units : ((units % modulus) + modulus) % modulus, scale);
}
