import assert from "node:assert/strict";

/** Sorts the orders in 64 MiB, beside GNU sort with the same memory, and checks that the two agree. */
function sorting(job, keys, rows = 10_000_000) {
  return {
    name: `sort-${job}`,
    target: 3,
    memory: 300,
    rounds: 1,
    async setUp(bench) {
      const from = bench.orders(bench.askedRows ?? rows);
      const [ours, theirs] = [bench.path("sorted.csv"), bench.path("gnu-sorted.csv")];
      // GNU sort takes the header for a row.
      const digest = (path) => bench.run(["sh", "-c", `grep -av '^id,' "$0" | md5sum`, path]);
      const database = `sqlite:${bench.path("sort.db")}`;
      return {
        floor: {
          command: ["env", "LC_ALL=C", "sort", "-s", "-t,", "-S64M", "-T", bench.path(""), ...keys, "-o", theirs, from],
          before: () => bench.remove("gnu-sorted.csv"),
        },
        job: {
          command: bench.batchwright("sort.ts", "--job", job, "--db", database, `from=${from}`, `to=${ours}`),
          before: () => bench.remove("sorted.csv", "sort.db"),
          check: () => assert.equal(digest(ours), digest(theirs)),
        },
      };
    },
  };
}

const TWO_KEYS = ["-k4,4", "-k5,5nr"];

export default [
  { ...sorting("text", ["-k3,3"], 1_000_000), name: "sort-million", target: 2, rounds: 5 },
  sorting("text", ["-k3,3"]),
  sorting("two-keys", TWO_KEYS),
  sorting("items", TWO_KEYS),
];
