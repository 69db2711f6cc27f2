import { hash } from "node:crypto";
import type { StepScope } from "../domain/scope.ts";
import { inSource } from "./idempotency-key.ts";
import { rereadAmong, type Batch, type ItemReader, type OpenReader } from "./item-reader.ts";
import { commonForm, withForm, type Origins } from "./raw-records.ts";
import { notesOf, withNotes, type ReaderNotes } from "./reader-notes.ts";
import { refuseResume } from "./resume-checks.ts";

/** The final position of each reader that is done, then the position of the one in use. */
type Positions = readonly unknown[];

/** `readers` is a digest of those that have been begun. Release 0.1.0 stored only the positions. */
type SequencePosition =
  { readonly readers: string; readonly positions: Positions; readonly notes?: ReaderNotes["all"] } | Positions;

type ItemOf<Reader> = Reader extends ItemReader<infer Item> ? Item : never;

/** Reads each of `readers` to its end, one after another. Only one is open at a time. */
export function sequenceReader<const Readers extends readonly ItemReader<unknown>[]>(
  readers: Readers,
): ItemReader<ItemOf<Readers[number]>>;
export function sequenceReader(readers: readonly ItemReader<unknown>[]): ItemReader<unknown, SequencePosition> {
  const digests = digestsOf(readers);
  const prepareFrom = async (first: number, scope: StepScope): Promise<void> => {
    for (let index = first; index < readers.length; index++) await readers[index]?.prepare?.(scopeOf(index, scope));
  };
  const sequence: ItemReader<unknown, SequencePosition> = {
    kind: "sequence",
    inputs: readers.flatMap(({ inputs = [] }) => inputs),
    changesSource: readers.some(({ changesSource }) => changesSource),
    source: digests.at(-1) ?? "",
    prepare: (scope) => prepareFrom(0, scope),
    reread: (record, scope) => rereadAmong(readers, record, scope),

    async open(stored = [], given) {
      const notes = ("notes" in stored && stored.notes) || new Map<string, unknown>();
      const scope = notesOf(given) ? given : withNotes(given, { all: notes, prefix: "" });
      const positions = positionsOf(stored);
      const done = positions.slice(0, -1);
      if ("readers" in stored && stored.readers !== (digests[done.length] ?? "")) {
        const problem = `The list of the sequence has changed within its first ${positions.length} readers, which the step has begun.`;
        refuseResume(scope, "INPUT_CHANGED", problem, "Restore those, and add any new ones at the end");
      }
      await prepareFrom(done.length + 1, scope);
      let current: OpenReader<unknown> | undefined = await readers[done.length]?.open(
        positions.at(-1),
        scopeOf(done.length, scope),
      );
      const at = (last: unknown): SequencePosition => ({
        readers: digests[done.length] ?? "",
        positions: [...done, last],
        ...(notes.size > 0 && { notes }),
      });
      return {
        async read(limit): Promise<Batch<unknown> | null> {
          while (current) {
            const batch = await current.read(limit);
            const next = readers[done.length + 1];
            if (batch || !next) return batch && ofSource(done.length, batch);
            const ended = current;
            current = await next.open(undefined, scopeOf(done.length + 1, scope));
            done.push(ended.position());
            await ended.close?.();
          }
          return null;
        },
        position: () => at(current?.position()),
        positionWithin(count) {
          const within = current?.positionWithin?.(count);
          return within === undefined ? undefined : at(within);
        },
        progress: () => (done.length + (current?.progress?.() ?? 0)) / Math.max(readers.length, 1),
        close: () => current?.close?.(),
      };
    },

    async describe(scope) {
      const sources = await Promise.all(readers.map(async (reader) => reader.describe?.(scope)));
      // Several tables need not have the same columns, so no more is known than of a query.
      const [store, ...others] = sources.map((source) => (source?.store === "table" ? "query" : source?.store));
      if (!store || others.some((other) => other !== store)) return undefined;
      const isVerbatim = sources.every((source) => source?.store === "csv" && source.isVerbatim);
      return store === "csv" ? { store, isVerbatim } : { store };
    },

    async changedInput(stored, scope) {
      for (const [index, position] of positionsOf(stored).entries()) {
        const changed = await readers[index]?.changedInput?.(position, scope);
        if (changed !== undefined) return changed;
      }
      return undefined;
    },
  };
  return withForm(sequence, (scope) => commonForm(readers, scope));
}

function scopeOf(index: number, scope: StepScope): StepScope {
  const notes = notesOf(scope);
  return notes ? withNotes(scope, { ...notes, prefix: `${notes.prefix}${index}/` }) : scope;
}

function positionsOf(stored: SequencePosition): Positions {
  return "positions" in stored ? stored.positions : stored;
}

/** For each reader, a digest of it and all before it. */
function digestsOf(readers: readonly ItemReader<unknown>[]): string[] {
  let digest = "";
  return readers.map(
    ({ kind, source }) => (digest = hash("sha256", JSON.stringify([digest, kind, source])).slice(0, 16)),
  );
}

function ofSource(index: number, batch: Batch<unknown>): Batch<unknown> {
  const { records, bytes, origin, skipped } = batch;
  return {
    records,
    bytes,
    skipped,
    origin: origin && originInSource(index, origin),
    // A queue's reader tells by this being read that no wrapper has dropped it.
    get enlist() {
      return batch.enlist;
    },
  };
}

/** A function of its own, so that what it returns does not keep the records alive. */
function originInSource(index: number, origin: Origins): Origins {
  return Object.assign((at: number) => inSource(index, origin(at)), { copy: origin.copy });
}
