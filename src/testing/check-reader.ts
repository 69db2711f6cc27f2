import { messageOf } from "../errors/errors.ts";
import { WorkingContext } from "../domain/execution-context.ts";
import { Unreadable, type ItemReader } from "../item/item-reader.ts";
import { joined, readFrom, readRestarting, type Reading } from "./reading.ts";
import { expectSame, scenario, withScratch, type CheckOptions } from "./suite.ts";
import { testScope, type TestScope } from "./test-scope.ts";

export interface ReaderCheck<Item> extends CheckOptions {
  /**
   * Makes the reader anew, as a new process would, over the same small input. A file reader is to read `bufferSize`
   * bytes at a time, where that is given.
   */
  readonly reader: (options: { readonly bufferSize?: number }) => ItemReader<Item>;
  /** The items that the input holds, without its unreadable records. */
  readonly expected: readonly NoInfer<Item>[];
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
      return () => testScope({ database, params: check.params, epoch: ++epoch, context, jobContext });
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
