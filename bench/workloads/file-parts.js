import assert from "node:assert/strict";

/** What planning and merging add: a copy of CSV in eight parts, one at a time, beside the same copy in one step. */
export default [
  {
    name: "file-parts",
    target: 1.5,
    async setUp(bench) {
      const from = bench.orders(bench.rows);
      const copy = (job) => ({
        command: bench.batchwright(
          "file-parts.ts",
          "--job",
          job,
          "--db",
          `sqlite:${bench.path("parts.db")}`,
          `from=${from}`,
          `to=${bench.path(`${job}.csv`)}`,
        ),
        before: () => bench.remove(`${job}.csv`, "parts.db"),
      });
      const digest = (job) => bench.run(["sh", "-c", 'md5sum < "$0"', bench.path(`${job}.csv`)]);
      return {
        floor: copy("whole"),
        job: { ...copy("parts"), check: () => assert.equal(digest("parts"), digest("whole")) },
      };
    },
  },
];
