import { itemToJson } from "../../domain/reject.ts";
import { BatchError, ParseError, type Origin, type SensitiveParts } from "../../errors/errors.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import type { Origins } from "../../item/raw-records.ts";
import { after } from "../../runtime/awaitable.ts";
import { maskMessage, valuesInText } from "../../secrets/record-content.ts";
import { Decimal } from "../../values/decimal.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import type { InputFormat } from "../input/file-reader.ts";
import type { Fields } from "./field.ts";

interface Layout {
  readonly fields?: Fields | undefined;
}

/** The options of a reader that can declare fields. */
interface Layouts extends Layout {
  readonly types?: Readonly<Record<string, Layout>> | undefined;
  readonly headerRecord?: Layout | undefined;
  readonly trailer?: Layout | undefined;
}

export function sensitiveNames(...layouts: readonly (Layout | undefined)[]): string[] {
  const fields = layouts.flatMap((layout) => Object.entries(layout?.fields ?? {}));
  return fields.filter(([, field]) => field.options.sensitive).map(([name]) => name);
}

/** Where the sensitive values stand in a record's text. Undefined if it is too malformed to tell. */
export type SensitiveSpans = (origin: Origin) => readonly (readonly [start: number, end: number])[] | undefined;

/**
 * The format, with a masked form of each record in its origin if any field is sensitive. Where it cannot be told which
 * part of a record that is, all of it is masked.
 */
export function maskingSensitive<Item, State>(
  format: InputFormat<Item, State>,
  options: object,
): InputFormat<Item, State> {
  const { fields, types = {}, headerRecord, trailer } = options as Layouts;
  const names = sensitiveNames({ fields }, ...Object.values(types), headerRecord, trailer);
  if (names.length === 0) return format;

  const partsOf = (origin: Origin, { parsed, plain }: Values): SensitiveParts => {
    const { raw = "" } = origin;
    const known = { fields: names, others: [itemToJson(plain)] };
    const spans = format.sensitiveSpans?.(origin);
    if (!spans) return { ...known, masked: "***", values: parsed.length > 0 ? parsed : valuesInText(raw) };
    const texts = spans.map(([start, end]) => raw.slice(start, end));
    const masked = spans
      .toSorted(([a], [b]) => b - a)
      .reduce((text, [start, end]) => (start < end ? `${text.slice(0, start)}***${text.slice(end)}` : text), raw);
    return { ...known, masked, values: [...parsed, ...texts] };
  };

  function mask(batch: Batch<Item> | null): Batch<Item> | null {
    if (!batch) return null;
    // Taken now, since a processor may change the items.
    const values = batch.records.map((record) => valuesIn(record, names));
    const place = batch.origin;
    const origin = (index: number): Origin | undefined => {
      const plain = place?.(index);
      return plain && { ...plain, sensitive: partsOf(plain, values[index] as Values) };
    };
    const records = batch.records.map((record, index) => {
      if (!(record instanceof Unreadable && record.error instanceof ParseError)) return record;
      return new Unreadable(
        new ParseError(maskMessage(record.error.message, origin(index)), { origin: origin(index) }),
      );
    });
    return { ...batch, records, origin: Object.assign(origin, { copy: (batch.origin as Origins | undefined)?.copy }) };
  }

  /** For an error of the file as a whole, which may quote any line of it. */
  function refuse(error: unknown): never {
    if (!(error instanceof BatchError) || error.origin?.raw === undefined) throw error;
    const origin = {
      ...error.origin,
      sensitive: { fields: names, masked: "***", values: valuesInText(error.origin.raw) },
    };
    throw new BatchError(error.code, maskMessage(error.message, origin), { origin });
  }

  return {
    ...format,
    async open(file, state, scope) {
      const opened = await attempt(() => format.open(file, state, scope)).catch(refuse);
      const read = opened.read.bind(opened);
      opened.read = (limit) => attempt(() => after(read(limit), mask)).catch(refuse);
      return opened;
    },
  };
}

async function attempt<T>(work: () => T | PromiseLike<T>): Promise<T> {
  return work();
}

interface Values {
  /** The sensitive ones. */
  readonly parsed: string[];
  readonly plain: unknown[];
}

/** Sorts out the values under these names at any depth, since a group is an array and a copybook's fields nest. */
function valuesIn(record: unknown, names: readonly string[]): Values {
  const found: Values = { parsed: [], plain: [] };
  const visit = (value: unknown, isNamed: boolean): void => {
    if (Array.isArray(value)) for (const each of value) visit(each, isNamed);
    else if (isPlainObject(value)) for (const key of Object.keys(value)) visit(value[key], names.includes(key));
    else if (!isNamed) found.plain.push(value);
    else if (value instanceof Decimal) found.parsed.push(value.toString());
    else if (typeof value === "string" || typeof value === "number" || typeof value === "bigint")
      found.parsed.push(String(value));
  };
  if (!(record instanceof Unreadable)) visit(record, false);
  return found;
}
