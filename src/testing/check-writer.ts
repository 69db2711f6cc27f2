import { isUtf8 } from "node:buffer";
import { readdir, readFile, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import { toWriter, type ItemWriter, type WriteFunction } from "../item/item-writer.ts";
import { closeAfter, settled, type Awaitable } from "../runtime/awaitable.ts";
import type { Stores } from "../stores/file-store.ts";
import { expectSame, scenario, withDirectory, withScratch, type CheckOptions } from "./suite.ts";
import { WriterVisit } from "./writer-execution.ts";

export interface WriterCheck<Item> extends CheckOptions {
  /** Makes the writer anew, as a new process would. Each scenario has a `directory` of its own, which starts empty. */
  readonly writer: (directory: string) => ItemWriter<NoInfer<Item>> | WriteFunction<NoInfer<Item>>;
  /** A few items that differ from each other. */
  readonly items: readonly Item[];
  /** Reads what has been written. By default, the text of each file in `directory` by its name, with gzip inflated. */
  readonly output?: (directory: string) => Awaitable<unknown>;
  /** What `output` must give. By default, whatever it gives after an uninterrupted run. */
  readonly expected?: unknown;
  /** Empties a target outside `directory`, such as a table. It is called before each scenario. */
  readonly reset?: () => Awaitable<unknown>;
  /** The stores of a writer to a URL, as a job gives them. Its files are then for `output` to read, and for `reset` to remove. */
  readonly stores?: Stores;
  /** False leaves out the scenario in which a process that was taken for dead wakes up and goes on writing. */
  readonly wokenOwner?: boolean;
}

/** What a run leaves: its output, and the names of all its files, the hidden ones too. */
interface Outcome {
  readonly output: unknown;
  readonly names: readonly string[];
}

/**
 * Checks that a writer leaves the same output however it is interrupted: at every boundary between items it is stopped,
 * killed, rolled back and taken over, and it is killed around `finish` and `publish`. It throws a ConformanceError if not.
 */
export function checkWriter<Item>(check: WriterCheck<Item>): Promise<void> {
  const { items, output = visibleFiles } = check;
  return withScratch(check, async (database, scratch) => {
    const run = async (play: Scenario, before: readonly Item[], after: readonly Item[] = []): Promise<Outcome> => {
      await check.reset?.();
      return withDirectory(join(scratch, "output-"), (directory) => {
        const visit = new WriterVisit<Item>(() => toWriter(check.writer(directory)), database, check);
        return closeAfter(visit, async () => {
          await play(visit, [...before], [...after]);
          return { output: await output(directory), names: await namesIn(directory) };
        });
      });
    };
    const uninterrupted: Scenario = async (visit, all) => (await visit.start()).complete(all);

    const empty = await scenario("Given no items", () => run(uninterrupted, []));
    const whole = await scenario("Written without a restart", async () => {
      const outcome = await run(uninterrupted, items);
      if ("expected" in check) expectSame(outcome.output, check.expected, "the output is not that expected.");
      if (!isDeepStrictEqual(outcome.output, empty.output)) return outcome;
      throw new Error("the output is the same with no items. Give an `output` that reads what the writer writes.");
    });

    for (let count = 0; count <= items.length; count++) {
      const [before, after] = [items.slice(0, count), items.slice(count)];
      for (const [name, play] of Object.entries(AT_EVERY_BOUNDARY)) {
        await scenario(`${name}, after ${count} items`, async () => compare(await run(play, before, after), whole));
      }
      if (check.wokenOwner === false) continue;
      await scenario(`Taken over from a process that wakes up, after ${count} items`, async () =>
        // Nobody is left to clear away the hidden files of a process that outlives its step.
        compare({ ...(await run(wokenOwner, before, after)), names: whole.names }, whole),
      );
    }
    for (const [name, play] of Object.entries(AT_THE_END)) {
      await scenario(name, async () => compare(await run(play, items), whole));
      await scenario(`${name}, with no items`, async () => compare(await run(play, []), empty));
    }
  });
}

function compare(found: Outcome, expected: Outcome): void {
  expectSame(found.output, expected.output, "the output is not that of an uninterrupted run.");
  expectSame(found.names, expected.names, "the files left are not those of an uninterrupted run.");
}

async function namesIn(directory: string): Promise<string[]> {
  return (await readdir(directory, { recursive: true })).sort();
}

/** Text that is not UTF-8 is given byte for byte, as Latin-1. How gzip's members fall depends on the chunks. */
async function visibleFiles(directory: string): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  for (const name of await namesIn(directory)) {
    const path = join(directory, name);
    if (basename(name).startsWith(".") || !(await stat(path)).isFile()) continue;
    const content = await readFile(path);
    const bytes = name.endsWith(".gz") ? gunzipSync(content) : content;
    files[name] = bytes.toString(isUtf8(bytes) ? "utf8" : "latin1");
  }
  return files;
}

/** One way to get all of `before` and `after` written, with something in between. */
type Scenario = <Item>(visit: WriterVisit<Item>, before: Item[], after: Item[]) => Promise<void>;

/** Each is tried at every boundary between two items. */
const AT_EVERY_BOUNDARY: Readonly<Record<string, Scenario>> = {
  async "Written in two chunks, with an empty one between"(visit, before, after) {
    const execution = await visit.start();
    await execution.commit(before);
    await execution.commit([]);
    await execution.complete(after);
  },

  async "Stopped and restarted"(visit, before, after) {
    const execution = await visit.start();
    await execution.commit(before);
    await execution.close();
    await (await visit.start()).complete(after);
  },

  async "Killed just after a commit, and killed again before the next"(visit, before, after) {
    await (await visit.start()).commit(before, { afterCommit: false });
    await visit.start();
    await (await visit.start()).complete(after);
  },

  async "A chunk rolled back and written again"(visit, before, after) {
    const execution = await visit.start();
    await execution.commit(before);
    await execution.rollBack(after.toReversed());
    await execution.complete(after);
  },

  async "Killed with output flushed and not committed"(visit, before, after) {
    const execution = await visit.start();
    if (before.length > 0) await execution.commit(before);
    await execution.flushWithoutCommit(after.toReversed());
    await (await visit.start()).flushWithoutCommit(after);
    await (await visit.start()).complete(after);
  },

  async "Killed with the next chunk flushed ahead of a commit"(visit, before, after) {
    await (await visit.start()).overlap(before, after.toReversed());
    await (await visit.start()).complete(after);
  },
};

/** These are given all the items as `before`. */
const AT_THE_END: Readonly<Record<string, Scenario>> = {
  async "Killed after every item"(visit, items) {
    for (const item of items) await (await visit.start()).commit([item]);
    await (await visit.start()).complete();
  },

  async "Rolled back to a savepoint before every item"(visit, items) {
    const execution = await visit.start();
    await execution.commitUnderSavepoints(items);
    await execution.complete();
  },

  async "Killed after finish(), before the seal"(visit, items) {
    const execution = await visit.start();
    if (items.length > 0) await execution.commit(items);
    await execution.finishWithoutCommit();
    await (await visit.start()).complete();
  },

  async "Killed after the seal, before publish()"(visit, items) {
    const execution = await visit.start();
    if (items.length > 0) await execution.commit(items);
    await execution.seal();
    await visit.publish();
  },

  async "Killed after publish(), which is called again"(visit, items) {
    await (await visit.start()).complete(items);
    await visit.publish();
  },
};

/** A process that was only paused goes on writing, in the middle of its successor's work and after it. */
const wokenOwner: Scenario = async (visit, before, after) => {
  const paused = await visit.start();
  await paused.commit(before);
  const successor = await visit.start();
  await successor.commit(after);
  await settled(paused.flushWithoutCommit(after.toReversed()));
  await successor.complete();
  await settled(paused.flushWithoutCommit(before));
  await settled(paused.finishWithoutCommit());
  await settled(paused.close());
};
