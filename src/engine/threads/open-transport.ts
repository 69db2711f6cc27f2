import type { ChunkStep } from "../../definition/chunk-step.ts";
import { remoteServices } from "../remote-services.ts";
import type { StepRun } from "../step-run.ts";
import { ThreadPool } from "./thread-pool.ts";
import type { Transport } from "./transport.ts";

/** Chooses where a step's processors run. Undefined stands for this thread. */
export async function openTransport(run: StepRun, { options }: ChunkStep): Promise<Transport | undefined> {
  if (options.threads !== undefined) return new ThreadPool(run, options.threads, options);
  return options.workers && remoteServices(options.workers).transport(run);
}
