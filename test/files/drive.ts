import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { decode, encode } from "../../src/domain/codec.ts";
import { WorkingContext } from "../../src/domain/execution-context.ts";
import { createLog } from "../../src/domain/log.ts";
import { Unreadable } from "../../src/item/item-reader.ts";
import { scratchDirectory } from "../support/databases.ts";

// Drives readers and writers through their contracts, for the orders of calls that a job cannot be made to produce.

export const directory = scratchDirectory;

export function fileWith(content, name = "in.csv") {
  const path = join(directory(), name);
  writeFileSync(path, content);
  return path;
}

export function scopeOf({ epoch = 1, key = "1-load-1", jobContext = new WorkingContext() } = {}) {
  const logged = [];
  const signal = new AbortController().signal;
  const log = createLog((entry) => logged.push(entry), {});
  return { step: { key, epoch }, context: new WorkingContext(), jobContext, signal, log, logged };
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

export const stored = (value) => decode(encode(value));

/** Reads from `position` up to `limit` records. An unreadable one is given as its message and origin. */
export async function readSome(reader, position, limit) {
  const open = await reader.open(position, scopeOf());
  try {
    const records = [];
    while (records.length < limit) {
      const batch = await open.read(Math.min(limit - records.length, 1000));
      if (!batch) break;
      for (const record of batch.records) {
        const error = record instanceof Unreadable && record.error;
        records.push(error ? { error: error.message, line: error.origin.line, raw: error.origin.raw } : record);
      }
    }
    return { records, position: stored(open.position()) };
  } finally {
    await open.close();
  }
}

export async function readAll(reader, position?) {
  return (await readSome(reader, position, Infinity)).records;
}

/** Reads every record, opening the reader anew for each. */
export async function readRestarting(reader) {
  const all = [];
  for (let position; ;) {
    const next = await readSome(reader, position, 1);
    if (next.records.length === 0) return all;
    all.push(...next.records);
    position = next.position;
  }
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
