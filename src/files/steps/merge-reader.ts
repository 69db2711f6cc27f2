import { JobDefinitionError } from "../../errors/errors.ts";
import { OutOfOrder } from "../../item/group-rules.ts";
import { inSource } from "../../item/idempotency-key.ts";
import { rereadAmong, Unreadable, type ItemReader } from "../../item/item-reader.ts";
import { commonForm, withForm, type Origins } from "../../item/raw-records.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { GatheredBatch } from "./gathered-batch.ts";
import { Heap } from "./heap.ts";
import { compareKeys, Order, type SortKey } from "./sort-key.ts";
import { changedSource, openInputs, type SortedPosition } from "./sorted-input.ts";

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
        (a, b) => (compareKeys(a.input.key, b.input.key) || a.rank - b.rank) < 0,
      );

      /** Returns a promise if it has to wait for an input, and is then to be called again. */
      function fill(batch: GatheredBatch<Item>, ranks: number[], limit: number): Promise<void> | void {
        for (let first; batch.room(limit) > 0 && (first = heap.first);) {
          const { input } = first;
          const { head } = input;
          const record = head instanceof Unreadable ? new OutOfOrder(head.error) : (head as Item);
          batch.add(record, input.recordBytes, input.origins, input.at);
          ranks.push(first.rank);
          const waiting = input.advance();
          if (waiting) return waiting.then(() => heap.update(!input.ended));
          heap.update(true);
        }
      }

      return {
        ...inputs,
        async read(limit) {
          const batch = new GatheredBatch<Item>();
          const ranks: number[] = [];
          for (let waiting; (waiting = fill(batch, ranks, limit));) await waiting;
          const { records, bytes } = batch;
          return records.length > 0 ? { records, bytes, origin: inSources(batch.origins(), ranks) } : null;
        },
        position: () => all.map((input) => input.mark()()),
      };
    },

    inputs: sources.flatMap(({ reader }) => reader.inputs ?? []),
    reread: (record, scope) => rereadAmong(readers, record, scope),
    changedInput: (positions, scope) => changedSource(sources, positions, scope),
  };
  return withForm(merged, (scope) => commonForm(readers, scope));
}

function inSources(origins: Origins, ranks: readonly number[]): Origins {
  return Object.assign((index: number) => inSource(ranks[index] ?? 0, origins(index)), { copy: origins.copy });
}
