import type { Origin } from "../../../errors/origin.ts";
import { nextCount } from "../../../item/batch-size.ts";
import { Unreadable, type Batch, type ItemReader } from "../../../item/item-reader.ts";
import type { ItemWriter } from "../../../item/item-writer.ts";
import type { Awaitable } from "../../../runtime/awaitable.ts";
import { ByteList } from "../byte-list.ts";
import { unfit, type Order } from "../sort-key.ts";
import { BATCH_BYTES, beginRecord, endKey, endRecord, type Span } from "./packed-record.ts";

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

/** Few enough that the items are gone before the garbage collector has to move them. */
const BATCH_SIZE = 500;

/** Reads each item as a record of its key and body. The form of the bodies is left in the job's context at `formKey`. */
export function packingReader<Item>(
  from: ItemReader<Item>,
  order: Order<Item>,
  codec: SortCodec,
  formKey: string,
): ItemReader<Span> {
  return {
    kind: `${from.kind ?? "custom"} as ${codec.kind} by ${order.describe()}`,

    async open(position, scope) {
      const { jobContext } = scope;
      if (position === undefined) jobContext.delete(formKey);
      const packing = await codec.load();
      const source = await from.open(position, scope);
      let [size, count] = [0, 1];
      return {
        async read(limit) {
          const batch = await source.read(Math.min(limit, count));
          if (!batch) return null;
          const first = jobContext.has(formKey) ? -1 : batch.records.findIndex((each) => !(each instanceof Unreadable));
          if (first >= 0) jobContext.set(formKey, await packing.formOf(batch, first));
          const list = new ByteList(Math.ceil(size * 1.1));
          const packed = pack(batch, list, order, packing, jobContext.get(formKey));
          size = list.length;
          count = Math.min(nextCount(count, size / (batch.records.length || 1), BATCH_BYTES), BATCH_SIZE);
          return packed;
        },
        position: () => source.position(),
        progress: () => source.progress?.(),
        close: () => source.close?.(),
      };
    },

    changedInput: (position, scope) => from.changedInput?.(position, scope),
  };
}

/** Packs a batch. Only unreadable records keep their origins, since a packed one can no longer be rejected. */
function pack<Item>(
  batch: Batch<Item>,
  list: ByteList,
  order: Order<Item>,
  packing: Packing,
  form: unknown,
): Batch<Span> {
  const origins = new Map<number, Origin | undefined>();
  const records = batch.records.map((record, index) => {
    const start = list.length;
    try {
      if (!(record instanceof Unreadable)) {
        beginRecord(list);
        order.addKey(record, list);
        endKey(list, start);
        packing.pack(batch, index, form, list);
        endRecord(list, start);
        return { list, start, end: list.length };
      }
    } catch (error) {
      list.length = start;
      record = unfit(error, batch.origin?.(index));
    }
    origins.set(index, batch.origin?.(index));
    return record;
  });
  // A closure here would keep the items alive.
  return { records, bytes: list.length, origin: origins.get.bind(origins), enlist: batch.enlist };
}
