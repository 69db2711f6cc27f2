import { WorkingContext } from "../domain/execution-context.ts";
import type { StepScope } from "../domain/scope.ts";
import { messageOf, type Origin } from "../errors/errors.ts";
import { Unreadable, type Batch, type ItemReader } from "../item/item-reader.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import type { Stores } from "../stores/file-store.ts";
import { expectSame, scenario, storable, withScratch, type CheckOptions } from "./suite.ts";
import { testScope, type TestScope } from "./test-scope.ts";

export interface ReaderCheck<Item> extends CheckOptions {
  /**
   * Makes the reader anew, as a new process would, over the same small input. A file reader is to read `bufferSize`
   * bytes at a time, where that is given.
   */
  readonly reader: (options: { readonly bufferSize?: number }) => ItemReader<Item>;
  /** The items that the input holds, without its unreadable records. */
  readonly expected: readonly NoInfer<Item>[];
  /** The stores of a reader of a URL, as a job gives them. */
  readonly stores?: Stores;
}

const BUFFER_SIZES = [1, 2, 3, 4, 5, 6, 7];

/** How many more records than items an input may have, before the reader is taken to be going round in circles. */
const MAX_UNREADABLE = 1000;

/**
 * Checks that a reader gives the same records and origins however it is interrupted: it is restarted at every record
 * boundary, asked for batches of every size, and fed in buffers of 1 to 7 bytes. It throws a ConformanceError if not.
 */
export function checkReader<Item>(check: ReaderCheck<Item>): Promise<void> {
  return withScratch(check, async (database) => {
    /** The scopes of one instance's executions, each with the contexts that the one before left. */
    const instance = (): (() => TestScope) => {
      const [context, jobContext] = [new WorkingContext(), new WorkingContext()];
      let epoch = 0;
      return () =>
        testScope({ database, params: check.params, stores: check.stores, epoch: ++epoch, context, jobContext });
    };
    const reader = (): ItemReader<Item> => check.reader({});

    const whole = await scenario("Read without a restart", async () => {
      const reading = await readFrom(reader(), undefined, instance()(), check.expected.length + MAX_UNREADABLE);
      const items = reading.records.filter((record) => !(record instanceof Unreadable));
      expectSame(items, check.expected, "the items are not those expected.");
      return reading;
    });
    const { length } = whole.records;
    const expectWhole = (...parts: Reading[]): void => {
      const found = joined(parts);
      const uninterrupted = "are not those of an uninterrupted read.";
      expectSame(found.records.map(comparable), whole.records.map(comparable), `the records ${uninterrupted}`);
      expectSame(found.origins(), whole.origins(), `the origins ${uninterrupted}`);
    };

    for (let limit = 1; limit <= length; limit++) {
      await scenario(`Read in batches of ${limit}`, async () =>
        expectWhole(await readFrom(reader(), undefined, instance()(), length + 1, limit)),
      );
    }
    // One more than there are records, for the position after read() has returned null.
    for (let count = 0; count <= length + 1; count++) {
      await scenario(count > length ? "Restarted at the end" : `Restarted after ${count} records`, async () => {
        const nextScope = instance();
        const first = await readFrom(reader(), undefined, nextScope(), count);
        // An execution that commits nothing must leave the position good for the next.
        await readFrom(reader(), first.position, nextScope(), 1);
        const idle = await readFrom(reader(), first.position, nextScope(), 0);
        expectWhole(first, await readFrom(reader(), first.position, nextScope(), length + 1));
        expectWhole(first, await readFrom(reader(), idle.position, nextScope(), length + 1));
      });
    }
    await scenario("Restarted after every record", async () =>
      expectWhole(await readRestarting(reader, instance(), length)),
    );
    for (const bufferSize of BUFFER_SIZES) {
      const fed = (): ItemReader<Item> => check.reader({ bufferSize });
      await scenario(`Fed in buffers of ${bufferSize} bytes`, async () => {
        expectWhole(await readFrom(fed(), undefined, instance()(), length + 1));
        expectWhole(await readRestarting(fed, instance(), length));
      });
    }
    await scenario("Launched again after completing", async () => {
      const changed = await reader().changedInput?.(whole.position, instance()());
      expectSame(changed, undefined, "changedInput() names an input that has not changed.");
    });
  });
}

function comparable(record: unknown): unknown {
  return record instanceof Unreadable ? { unreadable: messageOf(record.error) } : record;
}

/** What one opening of a reader gave. */
interface Reading {
  /** Items, and an Unreadable for each bad record. */
  readonly records: unknown[];
  origins(): (Origin | undefined)[];
  /** As it would be stored, after the last of them. */
  readonly position: unknown;
}

/** More batches with nothing in them than a slow source would give, and few enough to fail a stuck reader at once. */
const MAX_EMPTY_BATCHES = 10_000;

/** Opens `reader` at `position`, and reads `count` records or to the end, in calls for at most `limit`. */
export async function readFrom(
  reader: ItemReader<unknown>,
  position: unknown,
  scope: StepScope,
  count = Infinity,
  limit = 1000,
): Promise<Reading> {
  return closeAfter(await reader.open(position, scope), async (open) => {
    const batches: Batch<unknown>[] = [];
    for (let [taken, empty] = [0, 0]; taken < count;) {
      const asked = Math.min(limit, count - taken);
      const batch = await open.read(asked);
      if (batch === null) break;
      if (!Array.isArray(batch?.records)) throw new Error("read() must return { records }, or null at the end.");
      const { length } = batch.records;
      if (length > asked) throw new Error(`read(${asked}) returned ${length} records.`);
      if (length === 0 && ++empty > MAX_EMPTY_BATCHES) throw new Error("read() must return null at the end.");
      const fraction = open.progress?.() ?? 0;
      if (!(fraction >= 0 && fraction <= 1)) throw new Error(`progress() returned ${fraction}, which is not 0 to 1.`);
      batches.push(batch);
      taken += length;
    }
    // As in a step, records and origins are looked at only after later reads.
    return {
      records: batches.flatMap(({ records }) => records),
      origins: () => batches.flatMap(({ records, origin }) => records.map((_, index) => origin?.(index))),
      position: storable(open.position(), "position"),
    };
  });
}

/** Reads to the end, or past `most` records, opening the reader anew for each one. */
export async function readRestarting(
  readerOf: () => ItemReader<unknown>,
  scopeOf: () => StepScope,
  most = Infinity,
): Promise<Reading> {
  const parts: Reading[] = [];
  do parts.push(await readFrom(readerOf(), parts.at(-1)?.position, scopeOf(), 1));
  while (parts.at(-1)?.records.length === 1 && parts.length <= most);
  return joined(parts);
}

/** Readings that followed each other, as one. */
function joined(parts: readonly Reading[]): Reading {
  return {
    records: parts.flatMap(({ records }) => records),
    origins: () => parts.flatMap((part) => part.origins()),
    position: parts.at(-1)?.position,
  };
}
