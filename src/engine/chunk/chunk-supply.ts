import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { StepRun } from "../step-run.ts";
import { ChunkProcessor, type Pipeline } from "./chunk-processor.ts";
import { ChunkReader } from "./chunk-reader.ts";
import type { Chunk } from "./chunk.ts";

/** Gives the chunk loop its chunks, read and processed, in the order of the input. */
export interface ChunkSupply {
  open(): Promise<void>;
  /** The next chunk, as it was read. At the end of the input it is empty. */
  next(): Promise<Chunk>;
  /** Resolves when the chunk that `next` gave is ready for the writer, whose commits are `pipeline`. */
  process(chunk: Chunk, pipeline: Pipeline): Promise<void>;
  /** Cancels the work on later chunks, and waits for it to end. */
  cancel?(): Promise<void>;
  close(): Promise<void>;
}

export async function supplyFor(run: StepRun, step: ChunkStep): Promise<ChunkSupply> {
  const { concurrency = 1, threads, workers } = step.options;
  if (step.stages.length > 0 && (concurrency > 1 || threads || workers)) {
    return (await import("./chunks-ahead.ts")).ChunksAhead.create(run, step);
  }
  const reader = new ChunkReader(run, step);
  let processor: ChunkProcessor | undefined;
  return {
    open: () => reader.open(),
    next: () => reader.next(),
    process: (chunk, pipeline) => (processor ??= new ChunkProcessor(run, step, pipeline)).process(chunk),
    close: () => reader.close(),
  };
}
