import type { Batch } from "../../../item/item-reader.ts";
import type { ItemWriter } from "../../../item/item-writer.ts";
import type { Awaitable } from "../../../runtime/awaitable.ts";
import type { ByteList } from "../byte-list.ts";
import type { Span } from "./packed-record.ts";

/**
 * How a sort encodes each record as a body of text, and writes it out again. `Form` is what all records share, such as
 * their keys or their file's header. It is taken from the first record, and stored once.
 */
export interface SortCodec<Form = unknown> {
  readonly kind: string;
  /** Called when a step starts, which is the time to load a library. */
  load(): Awaitable<Packing<Form>>;
  /** The writer of what `unpack` gives. There is no form if there were no records. */
  writer(form: Form | undefined): ItemWriter<never>;
}

export interface Packing<Form = unknown> {
  formOf(batch: Batch<unknown>, index: number): Awaitable<Form>;
  /** Adds a record's body to `out`. Throws a DataError for one that cannot be encoded. */
  pack(batch: Batch<unknown>, index: number, form: Form, out: ByteList): void;
  /** `bodies` follow each other from the start of one list. */
  unpack(bodies: readonly Span[], form: Form): readonly unknown[];
}

/** Encodes items with their types, for any writer. */
export function itemCodec(writer: ItemWriter<never>): SortCodec {
  return { kind: "items", load: async () => (await import("./item-packing.ts")).itemPacking, writer: () => writer };
}
