import { DataError } from "../errors/errors.ts";
import type { StepScope } from "./scope.ts";
import type { Sql } from "./sql.ts";
import type { Transaction } from "./transaction.ts";

/** The exit codes of an instance's last execution, which is ABANDONED from the moment that its undo begins. */
export const [UNDOING, UNDONE] = ["UNDOING", "UNDONE"];

/** The identifying parameter of an undo: the id of the instance that it takes back. */
export const UNDO_OF = "undo.of";

/** Its other parameters: that instance's last execution, and whether conflicts are skipped. */
export const [UNDO_EXECUTION, UNDO_SKIPS] = ["undo.execution", "undo.skipConflicts"];

/** An undo runs under a job name of its own, so that it never counts as a successful run of the job. */
export function undoJobName(job: string): string {
  return `${job.slice(0, 93)} (undo)`;
}

/** A row's values, each as text from which the database gives the very same value again. */
export type RowImage = readonly (string | null)[];

/** The state of a row that is not there. Any other is a digest of its image or, below 2^32, a transaction's stamp. */
export const ABSENT = 0;

/** What one write did to the rows of a table, in the order in which it did so. */
export interface RowsEntry {
  readonly kind: "rows";
  /** As the writer names it. */
  readonly table: string;
  readonly key: readonly string[];
  readonly columns: readonly string[];
  /** The text of each row's key, or a JSON list of the texts if the key has several columns. */
  readonly keys: readonly (string | number)[];
  /** Null for a row that was inserted. It is left out if all were. */
  readonly before?: readonly (RowImage | null)[];
  /** The state that each row was left in. It is left out if the entry has a stamp, which then stands for all. */
  readonly after?: readonly number[];
}

/** The size and CRC-32 of a file. */
export interface FileContent {
  readonly size: number;
  readonly crc: number;
}

/** A file that is about to be published, or removed if there is no `after`. A copy is kept of the one `before`. */
export interface OutputEntry {
  readonly kind: "output";
  readonly place: string;
  readonly before: FileContent | undefined;
  readonly after: FileContent | undefined;
  /** The permissions of the one before, if that was on the local disk. */
  readonly mode: number | undefined;
}

/** A file that is about to be moved from `place`. */
export interface MoveEntry {
  readonly kind: "move";
  readonly place: string;
  readonly to: string;
  readonly content: FileContent;
  /** Whether a file was at `to` before, which an undo must leave there. */
  readonly wasThere: boolean;
  readonly mode: number | undefined;
}

export type FileEntry = OutputEntry | MoveEntry;

export type UndoEntry = RowsEntry | FileEntry;

/** Says that a row in one state counts as being in another. */
export interface RowAlias {
  readonly table: string;
  readonly key: string;
  readonly state: number;
  readonly standsFor: number;
}

/** Where a step of an undoable job records what it changes. It is in the database of the step's transactions. */
export interface UndoRecord {
  /** Whether the step has an `undo` option, which answers for whatever is not recorded. */
  readonly hasOwnUndo: boolean;
  /** Whether any step of the job is known to have an `undo` function. */
  readonly jobHasUndoFunction: () => boolean;
  /** Whether `scope.tx` is on the record's database, as it is not for a writer inside `atLeastOnce`. */
  covers(scope: StepScope): boolean;
  /** It must come after the write, whose locks then put the entries of all steps and partitions in the order of their effects. */
  addRows(tx: Transaction, entry: RowsEntry, stamp?: Sql): void;
  /** For rows that are about to lose their stamps. It keeps the aliases of those stamps that some entry relies on. */
  keepStamps(tx: Transaction, aliases: readonly RowAlias[]): Promise<void>;
  /** Commits an entry by itself, unless the step has one for that file. Only then is `describe` called. */
  addFile(
    place: string,
    describe: (keep: (blocks: AsyncIterable<Uint8Array>) => Promise<void>) => Promise<FileEntry>,
  ): Promise<void>;
}

const RECORD = Symbol.for("batchwright.undoRecord");

/** The part of a scope from which {@link undoRecordOf} gets the record back. */
export function undoScope(record: UndoRecord | undefined): object {
  return record ? { [RECORD]: record } : {};
}

/** Undefined unless the job is undoable. */
export function undoRecordOf(scope: StepScope): UndoRecord | undefined {
  return RECORD in scope ? (scope[RECORD] as UndoRecord) : undefined;
}

/** A row or a file that cannot be taken back without overwriting what somebody has done since. */
export interface UndoConflict {
  /** The table, or the file. */
  readonly place: string;
  /** The row's key, as in `id = 7`. Null for a file. */
  readonly key: string | null;
  readonly reason: string;
}

export function describeConflict({ place, key, reason }: UndoConflict): string {
  return `${key === null ? place : `The row of ${place} with ${key}`} ${reason}.`;
}

/** The undo has come upon a conflict. */
export class UndoConflictError extends DataError {
  constructor(conflict: UndoConflict, cause?: unknown) {
    super("UNDO_CONFLICT", describeConflict(conflict), { cause });
  }
}

/** What an undo would do now. */
export interface UndoPreview {
  readonly job: string;
  /** The last execution of the instance. */
  readonly executionId: number;
  /** Null once the undo has begun. The rest then tells what is left of it. */
  readonly expires: Date | null;
  /** How many rows it would delete, change back and insert again. A row that was written twice counts twice. */
  readonly tables: readonly { table: string; deletes: number; restores: number; inserts: number }[];
  readonly files: readonly { path: string; action: "withdraw" | "restore" | "return" }[];
  /** The steps whose own `undo` functions it would call. */
  readonly functions: readonly string[];
  /** What it cannot take back, in sentences. */
  readonly stays: readonly string[];
  readonly conflictCount: number;
  /** The first hundred. */
  readonly conflicts: readonly UndoConflict[];
}
