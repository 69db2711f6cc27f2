import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stagedOutputsScope } from "../../src/domain/staged-outputs.ts";
import { Unreadable } from "../../src/item/item-reader.ts";
import * as reading from "../../src/testing/check-reader.ts";
import { memoryOutputs } from "../../src/testing/memory-outputs.ts";
import { stored, testScope } from "../../src/testing/test-scope.ts";
import { scratchDirectory } from "../support/databases.ts";

// Drives readers and writers through their contracts, for the orders of calls that a job cannot be made to produce.

export const directory = scratchDirectory;

export function fileWith(content, name = "in.csv") {
  const path = join(directory(), name);
  writeFileSync(path, content);
  return path;
}

export function scopeOf(options = {}) {
  const scope = testScope({ key: "1-load-1", ...options });
  return Object.assign(scope, stagedOutputsScope(memoryOutputs(() => scope.step.epoch)));
}

/** A scope with a transaction that the test ends by hand. */
export function transaction(scope) {
  const [undo, committed] = [[], []];
  return {
    ...scope,
    tx: { onRollback: (action) => undo.push(action), onCommit: (action) => committed.push(action) },
    rollback: () => undo.reverse().forEach((action) => action()),
    commit: async () => {
      for (const action of committed) await action();
    },
  };
}

export { stored };

/** An unreadable record is given as its message and origin. */
function shown(record) {
  const error = record instanceof Unreadable && record.error;
  return error ? { error: error.message, line: error.origin.line, raw: error.origin.raw } : record;
}

/** Reads from `position` up to `limit` records. */
export async function readSome(reader, position, limit) {
  const read = await reading.readFrom(reader, position, scopeOf(), limit);
  return { records: read.records.map(shown), position: read.position };
}

export async function readAll(reader, position?) {
  return (await readSome(reader, position, Infinity)).records;
}

/** Reads every record, opening the reader anew for each. */
export async function readRestarting(reader) {
  return (await reading.readRestarting(() => reader, scopeOf)).records.map(shown);
}

export async function commitChunk(open, scope, items) {
  const chunk = transaction(scope);
  open.write(items, chunk);
  const state = stored(await open.flush(chunk));
  await chunk.commit();
  return state;
}

export async function seal(open, scope) {
  const sealed = stored(await open.finish(transaction(scope)));
  await open.close();
  return sealed;
}

export async function writeAll(writer, chunks, scope = scopeOf(), state?) {
  const open = await writer.open(state, scope);
  try {
    for (const items of chunks) await commitChunk(open, scope, items);
    await writer.publish(await seal(open, scope), scope);
  } finally {
    await open.close();
  }
  return scope;
}
