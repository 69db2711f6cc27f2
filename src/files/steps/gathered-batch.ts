import type { Origin } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, type Unreadable } from "../../item/item-reader.ts";
import { copyRecord, type CopyRecord, type Origins } from "../../item/raw-records.ts";
import { joinSensitive } from "../../secrets/record-content.ts";

/** Where some records stand together in a batch: from `from` up to `to`. */
export interface Range {
  readonly origins: Origins | undefined;
  readonly from: number;
  readonly to: number;
}

export interface Group<Item> extends Range {
  readonly records: readonly (Item | Unreadable)[];
}

export function originsIn({ origins, from, to }: Range): (Origin | undefined)[] {
  const found: (Origin | undefined)[] = [];
  for (let at = from; at < to; at++) found.push(origins?.(at));
  return found;
}

/** The origin of an item that also holds values of `others`, so that their sensitive ones are masked in it too. */
function alsoMasking(origin: Origin | undefined, others: Range | undefined): Origin | undefined {
  const found = others && originsIn(others);
  const sensitive = found?.some((each) => each?.sensitive) && joinSensitive(found).sensitive;
  if (!sensitive) return origin;
  const { masked = origin?.raw ?? "", fields = [], values = [] } = origin?.sensitive ?? {};
  const joined = { masked, fields: [...fields, ...sensitive.fields], values: [...values, ...sensitive.values] };
  return { source: "a match", ...origin, sensitive: joined };
}

/** Records that are taken one at a time from other batches. Each keeps its origin, at no cost until that is asked for. */
export class GatheredBatch<Item> {
  readonly records: (Item | Unreadable)[] = [];
  bytes = 0;
  readonly #sources: (Origins | undefined)[] = [];
  readonly #indexes: number[] = [];
  readonly #others: (Range | undefined)[] = [];

  /** How many more records fit in a batch of `limit`. */
  room(limit: number): number {
    return this.bytes < MAX_BATCH_BYTES ? limit - this.records.length : 0;
  }

  /** `others` are the records besides its own that it holds values of. */
  add(record: Item | Unreadable, bytes: number, source: Origins | undefined, index: number, others?: Range): void {
    this.records.push(record);
    this.bytes += bytes;
    this.#sources.push(source);
    this.#indexes.push(index);
    // A copy, because a group would keep its batch's items alive.
    this.#others.push(others && { origins: others.origins, from: others.from, to: others.to });
  }

  /** Adds a record of `other`, with an even share of that batch's bytes. */
  addFrom(other: GatheredBatch<Item>, at: number): void {
    const { records, bytes } = other;
    this.add(
      records[at] as Item,
      bytes / records.length,
      other.#sources[at],
      other.#indexes[at] as number,
      other.#others[at],
    );
  }

  origins(): Origins {
    const [sources, indexes, others] = [this.#sources, this.#indexes, this.#others];
    const copy: CopyRecord = (at, form, out) => copyRecord(sources[at], indexes[at] as number, form, out);
    return Object.assign((at: number) => alsoMasking(sources[at]?.(indexes[at] as number), others[at]), { copy });
  }

  group(): Group<Item> {
    return { records: this.records, origins: this.origins(), from: 0, to: this.records.length };
  }
}
