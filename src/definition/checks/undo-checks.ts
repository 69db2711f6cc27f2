import { JobDefinitionError } from "../../errors/errors.ts";
import { CHANGING_READER, isRecorded, needsOwnUndo, UNRECORDED_WRITER } from "../../item/recorded-writers.ts";
import type { ChunkStep } from "../chunk-step.ts";
import type { Job } from "../job.ts";
import type { Step } from "../step.ts";

const HOOKS_WITH_TX = ["beforeWrite", "afterWrite", "onSkip"] as const;

/** Refuses a step of an undoable job that could write what no undo would take back. */
export function checkUndoable(job: Job, step: Step): void {
  if (job.undoable === undefined) return;
  if (step.type === "partitioned" && step.only) return checkUndoable(job, step.only);
  if (step.type === "job" && step.job.undoable === undefined) {
    throw new JobDefinitionError(
      `Job "${job.name}" is undoable, so job "${step.job.name}", which step "${step.name}" runs, must be undoable too.`,
    );
  }
  if ((step.type !== "chunk" && step.type !== "tasklet") || step.options.undo !== undefined) return;
  const why =
    step.type === "chunk" ? unrecordedIn(job, step) : !step.isRecorded && "what a tasklet does is not recorded";
  if (why) throw needsOwnUndo(step.name, why);
}

function unrecordedIn(job: Job, { reader, writer, options }: ChunkStep): string | undefined {
  if (!isRecorded(writer)) return UNRECORDED_WRITER;
  if (reader.changesSource) return CHANGING_READER;
  const listeners = [...(job.listeners ?? []), ...(options.listeners ?? [])];
  const hook = HOOKS_WITH_TX.find((name) => listeners.some((listener) => listener[name]));
  return hook && `what its ${hook} listener writes is not recorded`;
}
