import { notingReads } from "../../database/ambient.ts";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { SentStatements } from "../../database/sent-statements.ts";
import { namesIn, tablesIn, writesIn } from "../../database/sql-text.ts";
import type { StepIdentity, StepScope } from "../../domain/scope.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { notesOf } from "../../item/reader-notes.ts";
import { keySnapshotsOf } from "../../repository/checkpoints/key-snapshots.ts";
import { computesKey, OwnWrites } from "./own-writes.ts";

/** A source whose query is the job's own code. */
export interface WatchedKeyset {
  readonly source: string;
  readonly tables: readonly string[] | undefined;
  keys(scope: StepScope): AsyncIterable<readonly string[]>;
}

export interface KeysetWatch {
  /** Runs a fetch, and learns what it reads. */
  observe<T>(fetch: () => Promise<T>): Promise<T>;
  /** For each key that has been fetched, whether it is not the step's own doing. Undefined if none can be. */
  wereThere(keys: readonly string[]): Promise<boolean[] | undefined>;
}

/** Each step's keysets, by the name of their snapshot. More than one has the same if they are the sides of a merge or match. */
const named = new WeakMap<StepIdentity, Map<string, Map<WatchedKeyset, Reads>>>();

/** Keeps a keyset from giving the rows that its step has added, as a `tableReader` is kept. */
export function watchKeyset(keyset: WatchedKeyset, scope: StepScope): KeysetWatch {
  const snapshots = keySnapshotsOf(scope);
  if (!snapshots || keyset.tables?.length === 0)
    return { observe: (fetch) => fetch(), wereThere: async () => undefined };
  const name = JSON.stringify(["keyset", notesOf(scope)?.prefix ?? "", keyset.source]);
  const hasSiblings = (scope.step.partition?.count ?? 1) > 1;
  const ofStep = named.get(scope.step) ?? new Map<string, Map<WatchedKeyset, Reads>>();
  const sharing = ofStep.get(name) ?? new Map<WatchedKeyset, Reads>();
  const reads = sharing.get(keyset) ?? new Reads(keyset.tables, hasSiblings);
  named.set(scope.step, ofStep.set(name, sharing.set(keyset, reads)));

  const snapshot = snapshots.watch({
    name,
    isShared: false,
    keys: () => keyset.keys(scope),
    async mayBeChangedBy(sent, tx) {
      for (const each of sharing.values()) {
        if (!(await each.mayBeChangedBy(sent, tx))) continue;
        if (sharing.size > 1) throw refusal(keyset, "Give each keysetReader of the step a `source` of its own");
        if (hasSiblings) throw refusal(keyset, "One partition could read those of another, so use tableReader");
        return true;
      }
      return false;
    },
  });
  return {
    observe: (fetch) => notingReads((text) => reads.note(text), fetch),
    wereThere: async (keys) => ((await snapshot.isTaken()) ? snapshot.holds(keys) : undefined),
  };
}

function refusal({ source }: WatchedKeyset, wayOn: string): Error {
  return new JobDefinitionError(
    `This step may add rows to what its keysetReader "${source}" reads. ${wayOn}. If it cannot, name the tables that ` +
      "the reader reads in its option `tables`, or give an empty list if nothing that the step adds can come its way.",
  );
}

const ORDER = /\border\s+by\b(.*?)(?:\b(?:limit|offset|fetch)\b|$)/gis;

/** What the fetches of a keyset have been seen to read. Only names are kept, since an ORM may put values into its texts. */
class Reads {
  readonly #tables: Set<string>;
  /** The columns that it is ordered by. */
  readonly #key = new Set<string>();
  readonly #isOnlyInserts: boolean;
  #isKeyComputed = false;
  #writes: OwnWrites | undefined;

  /** Where a yes is a refusal, an update is not held against a key that is only a guess. */
  constructor(tables: readonly string[] = [], isOnlyInserts = false) {
    this.#tables = new Set(tables.flatMap(namesIn));
    this.#isOnlyInserts = isOnlyInserts;
  }

  note(text: string): void {
    const known = this.#tables.size + this.#key.size;
    for (const name of tablesIn(text)) this.#tables.add(name);
    for (const [, terms = ""] of this.#isOnlyInserts ? [] : text.matchAll(ORDER)) {
      for (const name of namesIn(terms.replaceAll(/[^\s,(]+\./g, ""))) this.#key.add(name);
    }
    if (this.#tables.size + this.#key.size === known) return;
    this.#isKeyComputed ||= computesKey(text, [...this.#key]);
    this.#writes = undefined;
  }

  /** Of a fetch that cannot be seen, any table may be the source. */
  async mayBeChangedBy(sent: SentStatements, tx: DatabaseTransaction): Promise<boolean> {
    const key = [...this.#key];
    const columns = this.#isKeyComputed ? key.map((name) => `0 as "${name}"`).join() : "*";
    const query = `select ${columns} from ${[...this.#tables].map((name) => `"${name}"`).join()}`;
    const writes = (this.#writes ??= new OwnWrites({ query, key }));
    for (const text of sent.keys()) {
      if (this.#tables.size === 0 ? mayInsert(text) : await writes.mayChangeRows(text, false, tx)) return true;
    }
    return false;
  }
}

function mayInsert(text: string): boolean {
  return /^\s*call\b/i.test(text) || writesIn(text).some(({ verb }) => verb !== "update" && verb !== "delete");
}
