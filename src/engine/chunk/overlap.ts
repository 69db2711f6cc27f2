import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { StepRun } from "../step-run.ts";
import type { ChunkWriter } from "./chunk-writer.ts";

/** How far the stages of a step's pipeline may run ahead of each other. */
export interface Overlap {
  /** Whether the next chunk is read while this one is processed and written. */
  readonly readsAhead: boolean;
  /** How many calls of the processors are under way at once. */
  readonly lanes: number;
  /** How many chunks, at least, are processed ahead of their turn. Zero is a serial step. */
  readonly window: number;
  /** How many chunks may still be committing when the next is processed. */
  readonly commits: number;
  /** Whether a failed write restores its items, and so would undo what other stages did meanwhile to objects that items share. */
  readonly restores: boolean;
}

/** Hooks that are called while a chunk is read or processed, and so could tell that the one before has not committed. */
const EARLY_HOOKS = [
  ...(["beforeChunk", "beforeRead", "afterRead", "onReadError"] as const),
  ...(["beforeProcess", "afterProcess", "onProcessError"] as const),
];

/** Several even out the slow syncs of a file, and our own pauses for a server that takes statements ahead. */
const [SEVERAL_COMMITS, ONE_COMMIT] = [4, 1];

/** Whether the step has asked for its processors to run side by side, and so ahead of its commits. */
export function isParallel({ stages, options: { concurrency = 1, threads, workers } }: ChunkStep): boolean {
  return stages.length > 0 && (concurrency > 1 || threads !== undefined || workers !== undefined);
}

/** Overlaps whatever the step has asked for, and whatever else nothing can observe. `requests` is how many its threads take. */
export function overlapOf(run: StepRun, step: ChunkStep, writer: ChunkWriter, requests: number | undefined): Overlap {
  const { hooks, target, scope } = run;
  let overlap: Omit<Overlap, "restores">;
  if (isParallel(step)) {
    const lanes = step.options.concurrency ?? requests ?? 1;
    // A call of processChunk takes a whole chunk into its lane, and so may a request to a thread.
    const window = 2 + (step.stages.some(({ each }) => each === "chunk") ? lanes : (requests ?? 0));
    overlap = { readsAhead: true, lanes, window, commits: 0 };
  } else {
    const isUnobserved = writer.isUnobserved && !target.isAtomic && !EARLY_HOOKS.some((name) => hooks[name]);
    const commits = !isUnobserved ? 0 : writer.flushes || target.takesPipelines ? SEVERAL_COMMITS : ONE_COMMIT;
    overlap = { readsAhead: !hooks.beforeRead && !hooks.onReadError, lanes: 1, window: 0, commits };
  }
  scope.log.debug("The step's stages overlap.", { ...overlap, restores: writer.restoresItems });
  return {
    ...overlap,
    get restores() {
      return writer.restoresItems;
    },
  };
}
