import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { Retries } from "../../domain/retry.ts";
import { decode } from "../../values/codec.ts";
import { Abort, Cancellation } from "../abort.ts";
import { unwrap } from "../faults.ts";
import { COMPLETED, type Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";
import { readingAfter } from "../step-target.ts";
import { checkNotEmpty, checkSkipShare } from "../step-totals.ts";
import { checkWriter } from "../step-writes.ts";
import { ChunkReader } from "./chunk-reader.ts";
import { ChunkWindow } from "./chunk-window.ts";
import { ChunkWriter, SourceConflict } from "./chunk-writer.ts";
import { CommitQueue } from "./commit-queue.ts";
import { KeyLedger } from "../keys/key-ledger.ts";
import { isParallel, overlapOf } from "./overlap.ts";

/** What a checkpoint's position and state belong to. */
export function kindOf({ reader, writer }: ChunkStep): string {
  return `${reader.kind ?? "custom"} to ${writer.kind ?? "custom"}`;
}

/** Runs a chunk step from its checkpoint to its seal, and then has the writer publish. */
export async function runChunks(run: StepRun, defined: ChunkStep): Promise<Result> {
  const step = run.job.rehearsal?.chunkStep(defined) ?? defined;
  const { target } = run;
  target.isAtomic = step.options.atomic === true;
  // Partitions are checked together before any of them writes.
  if (run.claim.checkpoint.phase === "working" && !run.scope.step.partition) {
    await checkWriter(step, run.claim.checkpoint, run.scope);
  }
  for (let patience: Retries | undefined; run.claim.checkpoint.phase === "working";) {
    const { seq } = run.claim.checkpoint;
    try {
      await pipeline(run, step);
    } catch (error) {
      if (!(error instanceof SourceConflict)) throw error;
      // The source has taken its records back, so reader and writer begin again at the last commit.
      await run.closeAll();
      if (!patience || run.claim.checkpoint.seq > seq) patience = run.retries("read", undefined, true);
      if (!(await patience.waitAfter(error.cause))) throw error;
      await target.reclaim(error.cause);
    }
  }
  const { phase, writerState } = run.claim.checkpoint;
  if (phase === "sealed") await step.writer.publish?.(decode(writerState), run.scope);
  return COMPLETED;
}

/** The one chunk pipeline: read, process, write, commit. */
async function pipeline(run: StepRun, step: ChunkStep): Promise<void> {
  const { clock, hooks } = run;
  // Ends the waiting for the reader: at a stop, or when a commit has failed meanwhile.
  const halt = new Abort(run.windingDown);
  run.closing(() => halt.release());
  const threads = isParallel(step)
    ? await (await import("../threads/dispatcher.ts")).openDispatcher(run, step)
    : undefined;
  const keys = await KeyLedger.open(run, step);
  const reader = await ChunkReader.open(run, step, keys, halt.signal);
  const writer = await ChunkWriter.open(run, step, keys);
  const overlap = overlapOf(run, step, writer, threads?.lanes);
  const commits = new CommitQueue(run, step, writer, overlap, halt);
  const window = new ChunkWindow({ run, step: threads?.step ?? step, overlap, threads, commits, keys }, reader, halt);

  try {
    await readingAfter(overlap.commits > 0 ? () => commits.drain() : undefined, async () => {
      for await (const chunk of window.processed()) {
        // A commit's own listeners must not wait for it.
        await window.handOver(() => readingAfter(undefined, () => commits.add(chunk)));
      }
    });
  } catch (thrown) {
    await window.cancel();
    // Earlier chunks are not at fault, so they commit first. If one of them fails, its error is the step's.
    const error = await commits.drain().then(
      () => thrown,
      (earlier: unknown) => earlier,
    );
    if (error instanceof SourceConflict) commits.restoreContexts();
    else if (!(unwrap(error) instanceof Cancellation)) await hooks.onChunkError?.(unwrap(error), run.scope);
    throw error;
  }

  clock.enter("write");
  await commits.drain();
  run.site = () => ({});
  if (step.options.failIfEmpty) checkNotEmpty(step.name, run.target.totals);
  // A share is of all partitions together.
  if (!run.scope.step.partition) checkSkipShare(step.options.skip, run.target.totals);
  run.site = () => ({ phase: "write" });
  await commits.seal(await reader.finish());
  await keys.finish();
  await run.target.writes.release();
}
