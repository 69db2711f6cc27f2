import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

/** A job with `option`, beside the same job run serially. The two must write the same file. */
function faster({ name, job, option, count, times, rounds }) {
  return {
    name,
    target: 1 / times,
    rounds,
    async setUp(bench) {
      const common = ["--job", job, "--db", `sqlite:${bench.path("scored.db")}`, `count=${bench.scaled(count, 60)}`];
      const side = (file, ...options) => ({
        command: bench.batchwright("concurrency.ts", ...common, `to=${bench.path(file)}`, ...options),
        before: () => bench.remove(file, "scored.db"),
      });
      const text = (file) => readFileSync(bench.path(file), "utf8");
      const check = () => assert.equal(text("parallel.csv"), text("serial.csv"));
      return { floor: side("serial.csv"), job: { ...side("parallel.csv", option), check } };
    },
  };
}

export default [
  faster({ name: "threads-2", job: "computes", option: "threads=2", count: 20_000, times: 1.7, rounds: 3 }),
  faster({ name: "concurrency-50", job: "waits", option: "concurrency=50", count: 10_000, times: 40, rounds: 1 }),
];
