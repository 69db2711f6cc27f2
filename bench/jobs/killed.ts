import type { Job, StepProgress } from "batchwright";
import { convert, extract, load } from "./orders.ts";

const killAt = Number(process.env.KILL_AT);

function afterChunk({ totals }: StepProgress) {
  if (totals.read >= killAt) process.kill(process.pid, "SIGKILL");
}

/** The bulk jobs, killed at any commit by which KILL_AT records have been read. */
export const killed = [load, convert, extract].map((job: Job) => ({ ...job, listeners: [{ afterChunk }] }));
