import { JobDefinitionError } from "../errors/errors.ts";
import type { StepScope } from "./scope.ts";
import type { Transaction } from "./transaction.ts";

/** One file of one step's output, as one epoch has written it. */
export interface SegmentSource {
  /** The output's URL, without credentials. */
  readonly place: string;
  readonly stepKey: string;
  readonly index: number;
  readonly epoch: number;
}

/** Bytes that one chunk has added to a file. */
export interface OutputSegment extends SegmentSource {
  readonly offset: number;
  readonly bytes: Uint8Array;
}

/** One step's access to the repository's record of unpublished outputs, and to its copy of the remote and encrypted ones. */
export interface StagedOutputs {
  /** Has the segments durable by the time that `tx` commits. A process that has lost the job stores none. */
  add(segments: readonly OutputSegment[], tx: Transaction): Promise<void>;
  /** The segments from `start` up to `end`, in order. At the seal, `tx` sees those of an atomic step. */
  read(source: SegmentSource, start: number, end: number, tx?: Transaction): AsyncIterable<Buffer>;
  /** Records that the step may leave something in the store, for whoever abandons the instance. `tx` is the open one. */
  begin(place: string, tx?: Transaction): Promise<void>;
  /** Whether any step has begun the output, and it has not been removed. */
  isBegun(place: string): Promise<boolean>;
  /** Records that the step has published all the files of the output. */
  markPublished(place: string): Promise<void>;
  /** Whether the step has begun the output, and has neither marked it as published nor removed it. */
  isUnpublished(place: string): Promise<boolean>;
  /** Removes the step's segments of an output, which nothing reads once its seal has committed. */
  removeSegments(place: string): Promise<void>;
  /** Removes what the step of that key has recorded of the output, or what all steps have. A stray upload stays on record. */
  remove(place: string, stepKey?: string): Promise<void>;
  /** Whether the step has been claimed again since `epoch`. */
  isSuperseded(epoch: number): Promise<boolean>;
}

const STAGED_OUTPUTS = Symbol.for("batchwright.stagedOutputs");

/** The part of a scope from which {@link stagedOutputsOf} gets them back. */
export function stagedOutputsScope(outputs: StagedOutputs): object {
  return { [STAGED_OUTPUTS]: outputs };
}

/** Undefined where there is no instance, as in a test of a writer. */
export function findStagedOutputs(scope: StepScope): StagedOutputs | undefined {
  return STAGED_OUTPUTS in scope ? (scope[STAGED_OUTPUTS] as StagedOutputs) : undefined;
}

export function stagedOutputsOf(scope: StepScope): StagedOutputs {
  const outputs = findStagedOutputs(scope);
  if (outputs) return outputs;
  throw new JobDefinitionError(
    "A writer of remote or encrypted files works only with a step's own scope, or in checkWriter.",
  );
}

/** The owner under which a step uploads an output to its store. */
export function ownerOf(place: string, stepKey: string): string {
  return `${stepKey} ${place}`;
}
