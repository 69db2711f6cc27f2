import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, partitioned, step } from "batchwright";
import { remote } from "batchwright/workers";
import { schedule } from "./release.js";

// Every run writes the numbers from 1 to 8 under the name of its work, slowly enough to be caught at it.

const copy = (work, numbers, options) =>
  step("copy", { chunkSize: 1, ...options })
    .read(iterableReader(() => numbers))
    .process((n) => n)
    .write(async ([n], { tx, step: { executionId } }) => {
      await tx.sql`insert into written values (${work}, ${n}, ${executionId})`;
      await sleep(work.startsWith("launch") ? 150 : 80);
    });

const halves = { low: [1, 2, 3, 4], high: [5, 6, 7, 8] };
const all = Object.values(halves).flat();

export const tick = job("tick", {
  schedules: [{ ...schedule, params: ({ time }) => ({ work: time.toISOString() }) }],
  steps: ({ work }) => [copy(work, all)],
});

export const plain = job("plain", { steps: ({ work }) => [copy(work, all)] });

export const chunks = job("chunks", { steps: ({ work }) => [copy(work, all, { workers: remote() })] });

export const parts = job("parts", {
  steps: ({ work }) => [
    partitioned("halves", { by: () => halves, step: (half) => copy(work, half), workers: remote() }),
  ],
});
