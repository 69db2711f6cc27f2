import { BatchError } from "../../errors/errors.ts";
import { describeOrigin, type Origin } from "../../errors/origin.ts";
import { BadValue, show } from "../../values/bad-value.ts";
import type { Item } from "../fields/item-builder.ts";
import { valueText } from "../fields/value-text.ts";
import { malformedFile } from "../input/input-errors.ts";
import { NEEDS_MORE, NO_RECORD } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { PREFIX, withPrefix, type ControlRecord } from "./record-layout.ts";
import type { RecordSyntax } from "./record-types.ts";
import { isSameAmount, Tally, type Sums } from "./totals.ts";

export interface ControlState {
  readonly sums: Sums;
  readonly unreadable: number;
  /** The record's line and its values, once it has been read. */
  readonly found?: { readonly line: number; readonly values: Item } | undefined;
}

/** Reads one header or trailer record, and holds it against the file's other records. */
export class ControlCheck {
  readonly #name: string;
  readonly #record: ControlRecord<unknown>;
  readonly #input: TextInput;
  readonly #syntax: RecordSyntax;
  readonly #tally: Tally<unknown>;
  #unreadable: number;
  #found: ControlState["found"];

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
    this.#found = state?.found;
  }

  get found(): ControlState["found"] {
    return this.#found;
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
      this.#found = { line, values };
    } catch (error) {
      throw error instanceof BadValue
        ? malformedFile(origin, `the ${this.#name} cannot be read. ${error.message}`)
        : error;
    }
    const wrong = Object.entries(this.#record.values ?? {}).flatMap(([name, expected]) => {
      const print = this.#record.fields[name]?.printer({}) ?? valueText;
      const [says, should] = [print(this.#found?.values[name]) ?? "", print(expected) ?? ""];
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
    if (!this.#found) throw this.missing();
    const { line, values } = this.#found;
    const wrong = Object.entries(this.#tally.sums())
      .filter(([name, sum]) => !isSameAmount(values[name], sum))
      .map(
        ([name, sum]) =>
          `${name} is ${valueText(values[name]) || "empty"} in the ${this.#name} and ${sum} in the records`,
      );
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
    return { sums: this.#tally.sums(), unreadable: this.#unreadable, found: this.#found };
  }
}

function mismatch(origin: Origin, reason: string): BatchError {
  return new BatchError("CONTROL_MISMATCH", `${describeOrigin(origin)}: ${reason}`, { origin });
}
