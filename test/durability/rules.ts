import { expect } from "vitest";
import type { History } from "./history.ts";

const COMMITTED = ["after commit", "after seal"] as const;

export function expectSafeOrder(history: History) {
  expectBytesBeforeCheckpoints(history);
  expectSealsBeforeRenames(history);
  expectCommitsBeforeRemovals(history);
}

/** No checkpoint leaves the process before the bytes that it counts, and the names of their files, would last. */
function expectBytesBeforeCheckpoints(history: History) {
  const { checkpoints } = history;
  expect(checkpoints.length, "checkpoints found").toBeGreaterThanOrEqual(history.passed(...COMMITTED).length);
  expect(checkpoints.flatMap(({ files }) => files)).not.toEqual([]);
  const early = checkpoints.flatMap(({ sent, files }) => files.filter((file) => !history.holders(file, sent)[0]));
  expect(early, "bytes that a checkpoint counted before they were durable").toEqual([]);
}

/** A file gets its name when it is whole and its seal has committed, and that name would last when its step ends. */
function expectSealsBeforeRenames(history: History) {
  for (const { from, path, began, returned } of history.find("rename")) {
    const seal = history.checkpoints[lastToCount(history, from)];
    expect(history.isClean(from, began), `${path} is synced before its rename`).toBe(true);
    expect(history.next(seal?.sent ?? Infinity, "after seal"), `${path} is sealed first`).toBeLessThan(began);
    expect(history.isNamed(path, history.next(returned, "before step ends")), `${path} would last`).toBe(true);
  }
}

/** A staging file goes only after a checkpoint that no longer counts it has committed. */
function expectCommitsBeforeRemovals(history: History) {
  for (const { path, began } of history.find("remove", /\.(staged|spool)$/)) {
    const last = lastToCount(history, path);
    if (last < 0) continue;
    const next = history.checkpoints[last + 1];
    expect(history.next(next?.sent ?? Infinity, ...COMMITTED), `${path} is needed no more`).toBeLessThan(began);
  }
}

function lastToCount(history: History, path: string) {
  return history.checkpoints.findLastIndex(({ sent, files }) =>
    files.some((file) => file.size > file.after.size && history.holders(file, sent).includes(path)),
  );
}
