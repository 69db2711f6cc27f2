import { iterableReader, job, partitioned, step } from "batchwright";
import { tableWriter } from "batchwright/sql";
import { remote } from "batchwright/workers";

const ids = (first: number, count: number) => Array.from({ length: count }, (_, index) => ({ id: first + index }));

function scored({ id }: { id: number }, rounds: number) {
  let score = id + 1;
  for (let round = 0; round < rounds; round++) score = Math.imul(score ^ (score >>> 15), 0x2c1b3c6d) + round;
  return { id, score: score | 0 };
}

export default job("partitions", {
  steps: (params) => {
    const [rows, parts, rounds] = [params.rows, params.parts, params.rounds].map(Number) as [number, number, number];
    const size = Math.ceil(rows / parts);
    const score = (first: number, options = {}) =>
      step("score", options)
        .read(iterableReader(() => ids(first, Math.max(Math.min(size, rows - first), 0))))
        .process((item) => scored(item, rounds))
        .write(tableWriter("scores"));
    if (params.where === "chunks") return [score(0, { workers: remote() })];
    if (parts === 1) return [score(0)];
    return [
      partitioned("all", {
        by: () => Object.fromEntries(ids(0, parts).map(({ id }) => [`p${id}`, id * size])),
        step: (first) => score(first),
        workers: { here: 1, threads: { threads: 2 }, workers: remote() }[String(params.where)],
      }),
    ];
  },
});
