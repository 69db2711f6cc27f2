import { settled } from "../runtime/awaitable.ts";
import type { WriterVisit } from "./writer-execution.ts";

/** One way to get all of `before` and `after` written, with something in between. */
export type Scenario = <Item>(visit: WriterVisit<Item>, before: Item[], after: Item[]) => Promise<void>;

/** Each is tried at every boundary between two items. */
export const AT_EVERY_BOUNDARY: Readonly<Record<string, Scenario>> = {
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
export const AT_THE_END: Readonly<Record<string, Scenario>> = {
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
export const wokenOwner: Scenario = async (visit, before, after) => {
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
