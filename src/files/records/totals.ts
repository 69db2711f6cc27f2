import { BatchError, describeOrigin, JobDefinitionError, type Origin } from "../../errors/errors.ts";
import { BadValue, inColumn, show } from "../../values/bad-value.ts";
import { checkCount } from "../../values/option-checks.ts";
import type { Item } from "../fields/bindings.ts";
import { decimalParser } from "../fields/numbers.ts";
import { scaledText, valueText } from "../fields/value-text.ts";
import { malformedFile } from "../input/input-errors.ts";
import { NEEDS_MORE, NO_RECORD } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { PREFIX, withPrefix, type ControlRecord, type RecordSyntax } from "./record-layout.ts";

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
function isSameAmount(a: unknown, b: unknown): boolean {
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
  if (a.scale < b.scale) return plus(b, a);
  return { units: a.units + b.units * 10n ** BigInt(a.scale - b.scale), scale: a.scale };
}

function textOf({ units, scale }: Amount = amountOf(0), digits: number | undefined): string {
  const modulus = digits === undefined ? undefined : 10n ** BigInt(digits + scale);
  return scaledText(modulus === undefined ? units : ((units % modulus) + modulus) % modulus, scale);
}

export interface ControlState {
  readonly sums: Sums;
  readonly unreadable: number;
  /** The record's line and its values, once it has been read. */
  readonly found?: { readonly line: number; readonly values: Item } | undefined;
}

/** Reads one header or trailer record, and holds it against the file's other records. */
export class ControlCheck {
  found: ControlState["found"];
  readonly #name: string;
  readonly #record: ControlRecord<unknown>;
  readonly #input: TextInput;
  readonly #syntax: RecordSyntax;
  readonly #tally: Tally<unknown>;
  #unreadable: number;

  constructor(
    name: string,
    record: ControlRecord<unknown>,
    input: TextInput,
    syntax: RecordSyntax,
    state: ControlState | undefined,
  ) {
    this.#name = name;
    this.#record = record;
    this.#input = input;
    this.#syntax = syntax;
    this.#tally = new Tally(record.totals, state?.sums);
    this.#unreadable = state?.unreadable ?? 0;
    this.found = state?.found;
  }

  starts(line: string): boolean {
    return this.#syntax.startsWith(line, this.#record.prefix);
  }

  /** Reads the record that the input stands at. No step can skip it, so a fault in it fails the file. */
  read(): typeof NO_RECORD | typeof NEEDS_MORE {
    const origin = { ...this.#input.origin(), raw: this.#input.peekLine() };
    const { line } = this.#input;
    try {
      const item = this.#syntax.parser(withPrefix(this.#record))();
      if (item === NEEDS_MORE || item === NO_RECORD) return item;
      const { [PREFIX]: _, ...values } = item;
      this.found = { line, values };
    } catch (error) {
      throw error instanceof BadValue
        ? malformedFile(origin, `the ${this.#name} cannot be read. ${error.message}`)
        : error;
    }
    const wrong = Object.entries(this.#record.values ?? {}).flatMap(([name, expected]) => {
      const print = this.#record.fields[name]?.printer({}) ?? valueText;
      const [says, should] = [print(this.found?.values[name]) ?? "", print(expected) ?? ""];
      return says === should ? [] : `${name} is ${show(says)} where ${show(should)} is expected`;
    });
    if (wrong.length > 0) throw mismatch(origin, `in the ${this.#name}, ${wrong.join(", and ")}.`);
    return NO_RECORD;
  }

  add(record: unknown): void {
    this.#tally.add(record);
  }

  addUnreadable(): void {
    this.#tally.addUnreadable();
    this.#unreadable++;
  }

  /** Fails unless the record was there, and its totals are those of the records added. */
  verify(): void {
    if (!this.found) throw this.missing();
    const { line, values } = this.found;
    const wrong = Object.entries(this.#tally.sums()).flatMap(([name, sum]) => {
      if (isSameAmount(values[name], sum)) return [];
      return `${name} is ${valueText(values[name]) || "empty"} in the ${this.#name} and ${sum} in the records`;
    });
    if (wrong.length === 0) return;
    const note = this.#unreadable > 0 ? ` Unreadable records are in no sum, and there are ${this.#unreadable}.` : "";
    throw mismatch(this.#input.origin(line), `${wrong.join("; ")}.${note} Ask the sender for a correct file.`);
  }

  missing(): BatchError {
    const sums = Object.entries(this.#tally.sums()).map(([name, sum]) => `${name} ${sum}`);
    const soFar = this.#name === "trailer" && sums.length > 0 ? ` The records up to here have ${sums.join(", ")}.` : "";
    const reason = `the ${this.#name}, which starts with ${show(this.#record.prefix)}, is missing. The file may be incomplete.`;
    return mismatch(this.#input.origin(), reason + soFar);
  }

  state(): ControlState {
    return { sums: this.#tally.sums(), unreadable: this.#unreadable, found: this.found };
  }
}

function mismatch(origin: Origin, reason: string): BatchError {
  return new BatchError("CONTROL_MISMATCH", `${describeOrigin(origin)}: ${reason}`, { origin });
}
