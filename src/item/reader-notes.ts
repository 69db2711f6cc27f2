import type { StepScope } from "../domain/scope.ts";

const NOTES = Symbol.for("batchwright.readerNotes");

/** What a sequence keeps in its position for readers that are prepared, and have no position of their own yet. */
export interface ReaderNotes {
  readonly all: Map<string, unknown>;
  /** Starts the keys of one reader, however deep sequences are nested. */
  readonly prefix: string;
}

export function withNotes<Scope extends StepScope>(scope: Scope, notes: ReaderNotes): Scope {
  return { ...scope, [NOTES]: notes };
}

export function notesOf(scope: StepScope): ReaderNotes | undefined {
  return NOTES in scope ? (scope[NOTES] as ReaderNotes) : undefined;
}
