import { hash } from "node:crypto";
import { decodeContext } from "../domain/execution-context.ts";
import { storable } from "../domain/failure.ts";
import { ExecutionContextError } from "../errors/errors.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import type { Trail, TrailChanges } from "../repository/launches/trail.ts";
import { encode } from "../values/codec.ts";

// Partitions and the branches of a split each work on a copy of the job's context. If two change one key, one value
// would overwrite the other. Equal values prove nothing, since two counters may both have gone from 0 to 1.

/** The prefix under which a file writer records its output in the job's context. */
export const WROTE = "batchwright.wrote:";

/** Each key that more than one has changed, with the first two who did, as in `"a" and "b"`. */
export function conflictsAmong(changes: Iterable<readonly [who: string, key: string]>): Map<string, string> {
  const first = new Map<string, string>();
  const conflicts = new Map<string, string>();
  for (const [who, key] of changes) {
    if (!first.has(key)) first.set(key, who);
    else if (!conflicts.has(key)) conflicts.set(key, `${first.get(key)} and ${who}`);
  }
  return conflicts;
}

/** The width of the trail's column. A key may be longer, so its place holds a digest of it. */
const SHOWN_KEY = 100;

function digestOf(key: string): string {
  return hash("sha256", key, "hex").slice(0, 16);
}

/** Where on the trail the keys of one branch are recorded. `inside` is the prefix of the places inside the split. */
export function branchPlace(inside: string, index: number): string {
  return `${inside}${index + 1}:`;
}

/** The trail's entries which say that `branches` have changed the keys in each of `changes`, as checkpoints store them. */
export function changedKeys(branches: readonly string[], changes: readonly string[]): TrailChanges {
  const keys = branches.length === 0 ? [] : changes.flatMap((each) => [...decodeContext(each).keys()]);
  return new Map(
    branches.flatMap((branch) =>
      keys.map((key) => [branch + digestOf(key), { status: "CHANGED", code: storable(key, SHOWN_KEY) }] as const),
    ),
  );
}

/**
 * Throws if two branches of a split have changed one key. Such keys leave the job's context first, so that a flow which
 * goes on after the failure cannot take one branch's value for the total.
 */
export async function checkBranches(ownership: Ownership, split: string, inside: string, trail: Trail): Promise<void> {
  const changes = [...trail.keys()].toSorted().flatMap((place) => {
    const [, branch, digest] = (place.startsWith(inside) && /^(\d+):(\w+)$/.exec(place.slice(inside.length))) || [];
    return branch && digest ? [[branch, digest] as const] : [];
  });
  const conflicts = conflictsAmong(changes);
  const [branch, digest] = changes.find(([, each]) => conflicts.has(each)) ?? [];
  if (digest === undefined) return;

  await ownership.transaction(async (tx) => {
    const lost = [...decodeContext(await ownership.jobContext(tx)).keys()].filter((key) =>
      conflicts.has(digestOf(key)),
    );
    await ownership.handOn(tx, encode(new Map(lost.map((key) => [key, []]))));
  });
  const key = trail.get(`${inside}${branch}:${digest}`)?.code ?? "";
  const both = `Branches ${conflicts.get(digest)} of split "${split}" have both`;
  throw new ExecutionContextError(
    key,
    key.startsWith(WROTE)
      ? `${both} written ${key.slice(WROTE.length)}. Give each branch a file of its own, and run the job anew.`
      : `${both} changed "${key}" in the job's context, so a value would be lost. Give each branch a key of its own, ` +
          "and combine them in a step after the split. To finish this instance, give the split a FAILED branch " +
          "that sets the key and ends with proceed(), and run the job again.",
  );
}
