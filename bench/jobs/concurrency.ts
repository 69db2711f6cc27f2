import { setTimeout as sleep } from "node:timers/promises";
import { iterableReader, job, step, type ItemProcessor } from "batchwright";
import { csvWriter } from "batchwright/files";

function scored(name: string, score: ItemProcessor<{ id: number }, { id: number; score: number }>) {
  return job(name, {
    steps: ({ count, to, threads, concurrency }) => [
      step(name, { threads: Number(threads) || undefined, concurrency: Number(concurrency) || undefined })
        .read(iterableReader(() => Array.from({ length: Number(count) }, (_, id) => ({ id }))))
        .process(score)
        .write(csvWriter(String(to))),
    ],
  });
}

export const computes = scored("computes", ({ id }) => {
  let score = id + 1;
  for (let round = 0; round < 200_000; round++) score = Math.imul(score ^ (score >>> 15), 0x2c1b3c6d) + round;
  return { id, score };
});

export const waits = scored("waits", ({ id }) => sleep(10, { id, score: id % 7 }));
