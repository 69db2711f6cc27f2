import type { Batch, ItemReader, OpenReader } from "./item-reader.ts";

/** The final position of each reader that is done, then the position of the one in use. */
type SequencePosition = readonly unknown[];

type ItemOf<Reader> = Reader extends ItemReader<infer Item> ? Item : never;

/** Reads each of `readers` to its end, one after another. Only one is open at a time. */
export function sequenceReader<const Readers extends readonly ItemReader<unknown>[]>(
  readers: Readers,
): ItemReader<ItemOf<Readers[number]>>;
export function sequenceReader(readers: readonly ItemReader<unknown>[]): ItemReader<unknown, SequencePosition> {
  return {
    kind: "sequence",

    async open(position = [], scope) {
      const done = position.slice(0, -1);
      let current: OpenReader<unknown> | undefined = await readers[done.length]?.open(position.at(-1), scope);
      return {
        async read(limit): Promise<Batch<unknown> | null> {
          while (current) {
            const batch = await current.read(limit);
            const next = readers[done.length + 1];
            if (batch || !next) return batch;
            const ended = current;
            current = await next.open(undefined, scope);
            done.push(ended.position());
            await ended.close?.();
          }
          return null;
        },
        position: () => [...done, current?.position()],
        positionWithin(count) {
          const within = current?.positionWithin?.(count);
          return within === undefined ? undefined : [...done, within];
        },
        progress: () => (done.length + (current?.progress?.() ?? 0)) / Math.max(readers.length, 1),
        close: () => current?.close?.(),
      };
    },

    async changedInput(positions, scope) {
      for (const [index, position] of positions.entries()) {
        const changed = await readers[index]?.changedInput?.(position, scope);
        if (changed !== undefined) return changed;
      }
      return undefined;
    },
  };
}
