import type { StepScope } from "../domain/scope.ts";
import { undoRecordOf } from "../domain/undo.ts";
import { JobDefinitionError } from "../errors/errors.ts";

interface Opener {
  readonly open: object;
}

const recordedOpens = new WeakSet<object>();

/** Notes that all of a writer's work is recorded for an undo, provided that this is so for its `parts`. */
export function recorded<Writer extends Opener>(writer: Writer, parts: readonly Opener[] = []): Writer {
  if (parts.every(isRecorded)) recordedOpens.add(writer.open);
  return writer;
}

/** False for a job's wrapper around such a writer, if that has an `open` of its own. */
export function isRecorded(writer: Opener): boolean {
  return recordedOpens.has(writer.open);
}

/** `why` says what the step does that no undo could take back. */
export function needsOwnUndo(step: string, why: string): JobDefinitionError {
  return new JobDefinitionError(
    `Step "${step}" is in an undoable job, and ${why}. Give it an \`undo\` function that takes that back, ` +
      'or `undo: "none"` if nothing needs to be, or can be.',
  );
}

export const UNRECORDED_WRITER = "what its writer does is not recorded, as that of tableWriter and the file writers is";
export const CHANGING_READER = "its reader changes or consumes its source";

/** The check of a job's definition, for what is known only once a step runs. */
export function requireOwnUndo(scope: StepScope, why: string): void {
  if (undoRecordOf(scope)?.hasOwnUndo === false) throw needsOwnUndo(scope.step.name, why);
}
