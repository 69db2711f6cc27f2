import { isDeepStrictEqual } from "node:util";
import { SENSITIVE_FIELDS } from "../../domain/execution-context.ts";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, describeOrigin, JobDefinitionError, messageOf, type Origin } from "../../errors/errors.ts";
import { tolerateFields } from "../../secrets/references.ts";
import { BadValue, inColumn, show } from "../../values/bad-value.ts";
import { decimal, Decimal, scaledText } from "../../values/decimal.ts";
import type { KeyOf } from "../../values/key-types.ts";
import { checkCount } from "../../values/option-checks.ts";
import type { Item } from "../fields/bindings.ts";
import { decimalParser } from "../fields/numbers.ts";
import { sensitiveNames } from "../fields/sensitive.ts";
import { valueText } from "../fields/value-text.ts";
import { malformedFile } from "../input/input-errors.ts";
import { PREFIX, type ControlRecord } from "./record-layout.ts";

/** A figure that is added up over a file's records. */
export interface Total<Item> {
  /** What one record adds. Null and undefined add nothing. */
  readonly of: (item: Item) => unknown;
  /** The key that it adds up, if it was given one and not a function. */
  readonly key?: string;
  /** Whether a record that cannot be read adds one all the same. */
  readonly countsUnreadable?: boolean;
  /** How many of the sum's last digits are kept. */
  readonly digits?: number | undefined;
}

/** What is added up: the value under a key of each record, or what a function makes of the record. */
type Addend<Item, Key> = Key | ((item: Item) => unknown);

declare const someHold: unique symbol;

/** A record of a file in which some kind of record has each of these keys. */
export interface Among<Key> {
  readonly [someHold]: (key: Key) => void;
}

/** A record as its file's totals see it: they may name a key of any of the file's `types`, or any key if it is untyped. */
export type Counted<Item> = Item & Among<KeyOf<Item>>;

type Holding<Key extends string> = [Key] extends [never] ? unknown : { readonly [K in Key]: unknown } | Among<Key>;

function pick<Item>(of: Addend<Item, string>): Total<Item> {
  return typeof of === "string" ? { of: (item) => Reflect.get(Object(item), of), key: of } : { of };
}

/** The control totals that a header or trailer record can hold. All are exact. */
export const total = {
  /** The number of records, or of those that `where` picks. */
  count: <Item = unknown>(where?: (item: Item) => boolean): Total<Item> =>
    where ? { of: (item) => (where(item) ? 1 : 0) } : { of: () => 1, countsUnreadable: true },

  /** The sum of a number, a bigint, a Decimal or its text, or a big.js number. */
  sum: <Item = unknown, Key extends string = never>(of: Addend<Item, Key>): Total<Item & NoInfer<Holding<Key>>> =>
    pick(of),

  /** A hash total: the last `digits` digits of the sum of a value such as an account number. */
  hash: <Item = unknown, Key extends string = never>(
    of: Addend<Item, Key>,
    { digits }: { readonly digits: number },
  ): Total<Item & NoInfer<Holding<Key>>> => {
    checkCount(digits, "digits");
    return { ...pick(of), digits };
  },
};

/** Each total so far, as a decimal string. */
export type Sums = Readonly<Record<string, string>>;

const plainNumber = decimalParser(undefined, {});

/** Totals in the making. */
export class Tally<Item> {
  readonly #totals: readonly (readonly [string, Total<Item>])[];
  #sums: readonly Decimal[];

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
        return amountOf(of(item)).plus(this.#sums[at] ?? 0);
      } catch (error) {
        throw inColumn(name, error);
      }
    });
  }

  addUnreadable(): void {
    this.#sums = this.#sums.map((sum, at) => (this.#totals[at]?.[1].countsUnreadable ? sum.plus(1) : sum));
  }

  sums(): Sums {
    return Object.fromEntries(this.#totals.map(([name, { digits }], at) => [name, textOf(this.#sums[at], digits)]));
  }
}

function amountOf(value: unknown): Decimal {
  if (value instanceof Decimal) return value;
  return decimal(
    typeof value === "number" && Number.isSafeInteger(value) ? value : plainNumber(valueText(value) || "0"),
  );
}

function textOf(sum: Decimal = decimal(0), digits: number | undefined): string {
  if (digits === undefined) return sum.toString();
  const modulus = 10n ** BigInt(digits + sum.scale);
  return scaledText(((BigInt(sum.units) % modulus) + modulus) % modulus, sum.scale);
}

export interface ControlState {
  readonly sums: Sums;
  readonly unreadable: number;
  /** The record's line and its values, once it has been read. */
  readonly found?: { readonly line: number; readonly values: Item } | undefined;
}

/** Names a line of a file, by default the next. */
interface Lines {
  origin(line?: number): Origin;
}

/** `resumed` is given on a restart, with the state that was stored, if any was. */
export function controlCheck(
  name: string,
  record: ControlRecord<never>,
  lines: Lines,
  resumed: { readonly stored: ControlState | undefined } | undefined,
): ControlCheck {
  if (resumed && !resumed.stored) {
    throw new JobDefinitionError(
      `The ${name} was added after this step began. Run the job anew with a different identifying parameter.`,
    );
  }
  // Each reader's signature gives its totals the type of its records.
  return new ControlCheck(name, record as ControlRecord<unknown>, lines, resumed?.stored);
}

/** Puts the values of a header record that has been read in the step's context. */
export function shareHeader(header: ControlCheck | undefined, context: StepScope["context"]): void {
  if (!header?.found) return;
  tolerateFields(header.found.values);
  context.set("headerRecord", header.found.values);
  const sensitive = sensitiveNames(header.record);
  if (sensitive.length > 0) context.set(SENSITIVE_FIELDS, { headerRecord: sensitive });
}

/** A record that cannot be added fails the file. */
export function addToTotals(checks: readonly ControlCheck[], record: unknown, origin: Origin): void {
  try {
    for (const check of checks) check.add(record);
  } catch (error) {
    throw malformedFile(origin, `the record cannot be added to the control totals. ${messageOf(error)}`);
  }
}

/** Reads one header or trailer record, and holds it against the file's other records. */
export class ControlCheck {
  found: ControlState["found"];
  readonly record: ControlRecord<unknown>;
  readonly #name: string;
  readonly #input: Lines;
  readonly #tally: Tally<unknown>;
  #unreadable: number;

  constructor(name: string, record: ControlRecord<unknown>, input: Lines, state: ControlState | undefined) {
    this.#name = name;
    this.record = record;
    this.#input = input;
    this.#tally = new Tally(record.totals, state?.sums);
    this.#unreadable = state?.unreadable ?? 0;
    this.found = state?.found;
  }

  /** Reads the record at `origin`, unless `parse` gives a symbol. No step can skip it, so a fault in it fails the file. */
  read(origin: Origin, parse: () => Item | symbol): void {
    const { line = 0 } = origin;
    try {
      const item = parse();
      if (typeof item === "symbol") return;
      const { [PREFIX]: _, ...values } = item;
      this.found = { line, values };
    } catch (error) {
      throw error instanceof BadValue
        ? malformedFile(origin, `the ${this.#name} cannot be read. ${error.message}`)
        : error;
    }
    const wrong = Object.entries(this.record.values ?? {}).flatMap(([name, expected]) => {
      const print = this.record.fields[name]?.printer({}) ?? valueText;
      const [says, should] = [print(this.found?.values[name]) ?? "", print(expected) ?? ""];
      if (says === should) return [];
      return `${name} is ${show(this.#shown(name, says))} where ${show(this.#shown(name, should))} is expected`;
    });
    if (wrong.length > 0) throw mismatch(origin, `in the ${this.#name}, ${wrong.join(", and ")}.`);
  }

  /**
   * Fails the file if a later record with the same prefix is another of this kind, as where two files were joined. An
   * item may have that prefix too, and any text reads as text, so it takes a typed field or the same values to tell.
   */
  refuseSecond(origin: Origin, parse: () => Item | symbol): void {
    let item: Item | symbol;
    try {
      item = parse();
    } catch (error) {
      if (error instanceof BadValue) return;
      throw error;
    }
    if (typeof item === "symbol") return;
    const { [PREFIX]: _, ...values } = item;
    const isTyped = Object.values(this.record.fields).some(({ type }) => type !== "text");
    if (isTyped || isDeepStrictEqual(values, { ...this.found?.values }))
      throw malformedFile(origin, `this is a second ${this.#name}. If two files were joined, read them apart.`);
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
      if (amountOf(values[name]).compare(sum) === 0) return [];
      const says = this.#shown(name, valueText(values[name])) || "empty";
      return `${name} is ${says} in the ${this.#name} and ${this.#shown(name, sum)} in the records`;
    });
    if (wrong.length === 0) return;
    const note = this.#unreadable > 0 ? ` Unreadable records are in no sum, and there are ${this.#unreadable}.` : "";
    throw mismatch(this.#input.origin(line), `${wrong.join("; ")}.${note} Ask the sender for a correct file.`);
  }

  missing(): BatchError {
    const sums = Object.entries(this.#tally.sums()).map(([name, sum]) => `${name} ${this.#shown(name, sum)}`);
    const soFar = this.#name === "trailer" && sums.length > 0 ? ` The records up to here have ${sums.join(", ")}.` : "";
    const reason = `the ${this.#name}, which starts with ${show(this.record.prefix)}, is missing. The file may be incomplete.`;
    return mismatch(this.#input.origin(), reason + soFar);
  }

  state(): ControlState {
    return { sums: this.#tally.sums(), unreadable: this.#unreadable, found: this.found };
  }

  #shown<Text>(name: string, text: Text): Text | "***" {
    return this.record.fields[name]?.options.sensitive ? "***" : text;
  }
}

function mismatch(origin: Origin, reason: string): BatchError {
  return new BatchError("CONTROL_MISMATCH", `${describeOrigin(origin)}: ${reason}`, { origin });
}
