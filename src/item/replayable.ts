import { JobOperationError } from "../domain/launch-errors.ts";
import type { ItemWriter } from "./item-writer.ts";

type Writer = Pick<ItemWriter<never>, "replayable" | "databases">;

export function isReplayable({ replayable, databases }: Writer): boolean {
  return replayable ?? databases !== undefined;
}

export function checkReplayable(writer: Writer, step: string): void {
  if (isReplayable(writer)) return;
  throw new JobOperationError(
    `The rejects of step "${step}" cannot be replayed: its writer might replace what the step has written. ` +
      "Give a writer of your own replayable: true if it only adds. Otherwise correct the input, and run the job anew.",
  );
}

const independents = new WeakSet<object>();

/** Marks a reader, or a tasklet's function, whose step would have done the same whatever rows earlier steps had written. */
export function independent<Part extends object>(part: Part): Part {
  independents.add(part);
  return part;
}

export function isIndependent(part: object): boolean {
  return independents.has(part);
}
