import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { decode } from "../../values/codec.ts";
import { Cancellation } from "../abort.ts";
import { unwrap } from "../faults.ts";
import { COMPLETED, type Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";
import { supplyFor } from "./chunk-supply.ts";
import { ChunkWriter } from "./chunk-writer.ts";
import type { Chunk } from "./chunk.ts";

/** What a checkpoint's position and state belong to. */
export function kindOf({ reader, writer }: ChunkStep): string {
  return `${reader.kind ?? "custom"} to ${writer.kind ?? "custom"}`;
}

/** Runs a chunk step from its checkpoint to its seal, and then has the writer publish. */
export async function runChunks(run: StepRun, step: ChunkStep): Promise<Result> {
  const { claim, scope } = run;
  if (claim.checkpoint.phase === "working") {
    await (step.options.atomic ? run.transact((tx) => loop(run, step, tx)) : loop(run, step, undefined));
  }
  if (claim.checkpoint.phase === "sealed") await step.writer.publish?.(decode(claim.checkpoint.writerState), scope);
  return COMPLETED;
}

/** The one chunk loop. An atomic step gives the transaction that all its chunks share. */
async function loop(run: StepRun, step: ChunkStep, whole: DatabaseTransaction | undefined): Promise<void> {
  const { claim, clock, hooks, scope } = run;
  const supply = await supplyFor(run, step);
  const closeSupply = run.closing(() => supply.close());
  await supply.open();
  const target = await step.writer.open(decode(claim.checkpoint.writerState), scope);
  const closeTarget = run.closing(() => target.close?.());
  const writer = new ChunkWriter(run, step, target, whole);

  let chunk: Chunk;
  try {
    for (;;) {
      run.whereabouts = () => ({ phase: "read" });
      clock.enter("read");
      chunk = await supply.next();
      if (chunk.size === 0) break;
      run.windingDown.throwIfAborted();
      clock.enter("process");
      await supply.process(chunk, writer);
      clock.enter("write");
      await writer.write(chunk);
    }
  } catch (error) {
    await supply.cancel?.();
    // Earlier chunks are not at fault, so they commit first. If one of them fails, its error is the step's.
    await writer.fallInLine();
    if (!(unwrap(error) instanceof Cancellation)) await hooks.onChunkError?.(unwrap(error), scope);
    throw error;
  }

  clock.enter("write");
  await writer.fallInLine();
  run.whereabouts = () => ({ phase: "write" });
  await writer.seal(chunk.position, () => closeSupply().then(closeTarget));
}
