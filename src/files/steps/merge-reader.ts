import { JobDefinitionError } from "../../errors/errors.ts";
import { OutOfOrder } from "../../item/group-rules.ts";
import { BatchBuilder, Unreadable, type ItemReader } from "../../item/item-reader.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { Heap } from "./heap.ts";
import { Order, type SortKey } from "./sort-key.ts";
import { changedSource, openInputs, type Locate, type SortedPosition } from "./sorted-input.ts";

export interface MergeOptions<Item> {
  /** The order that each input is in. */
  readonly by: readonly SortKey<Item>[];
}

/**
 * Reads several sorted inputs as one. Of items with equal keys, those of the earlier reader come first. A record that is
 * out of order fails the step.
 */
export function mergeReader<Item>(
  readers: readonly ItemReader<Item>[],
  options: MergeOptions<NoInfer<Item>>,
): ItemReader<Item> {
  if (!Array.isArray(readers)) throw new JobDefinitionError("mergeReader takes a list of readers, one for each file.");
  const order = new Order<Item>(options?.by);
  checkKeys(options, ["by"], "mergeReader");
  const sources = readers.map((reader: ItemReader<Item>, index) => ({ name: `input ${index + 1}`, reader, order }));
  const merged: ItemReader<Item, readonly SortedPosition[]> = {
    kind: `merge of ${sources.map(({ reader }) => reader.kind ?? "custom").join(", ")} by ${order.describe()}`,

    async open(positions, scope) {
      const { all, ...inputs } = await openInputs(sources, positions, scope);
      const heap = new Heap(
        all.map((input, rank) => ({ input, rank })).filter(({ input }) => !input.ended),
        (a, b) => (a.input.key === b.input.key ? a.rank < b.rank : a.input.key < b.input.key),
      );
      return {
        ...inputs,
        async read(limit) {
          const batch = new BatchBuilder<Item>(limit);
          const places: Locate[] = [];
          for (let input; !batch.isFull && (input = heap.first?.input);) {
            const { head, recordBytes } = input;
            batch.add(head instanceof Unreadable ? new OutOfOrder(head.error) : (head as Item), recordBytes);
            places.push(input.locate());
            const waiting = input.advance();
            if (waiting) await waiting;
            heap.update(!input.ended);
          }
          const { records, bytes } = batch;
          return records.length > 0 ? { records, bytes, origin: (index) => places[index]?.() } : null;
        },
        position: () => all.map((input) => input.mark()()),
      };
    },

    changedInput: (positions, scope) => changedSource(sources, positions, scope),
  };
  return merged;
}
