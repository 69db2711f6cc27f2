// The jobs of the tests of what is shown about attempts. Files in the working directory decide where they fail and wait.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { decider, fail, iterableReader, job, jobStep, partitioned, step, stop, tasklet } from "batchwright";
import { csvReader, field, fileParts } from "batchwright/files";
import { database } from "batchwright/sql";

const module = import.meta.url;
const workers = process.env.REMOTE ? (await import("batchwright/workers")).remote() : 2;
const fields = { n: field.integer() };

async function gate(name, signal) {
  while (!existsSync(name) && existsSync("package.json")) await sleep(20, undefined, { signal });
}

function need(name) {
  if (!existsSync(name)) throw new Error(`There is no ${name}.`);
}

/** Six partitions of 1,000 items, each of which rejects its first 50. The third fails with 400 left. */
export const bill = job("bill", {
  module,
  steps: [
    partitioned("invoice", {
      workers,
      by: () => Object.fromEntries([1, 2, 3, 4, 5, 6].map((shop) => [`shop ${shop}`, { shop }])),
      step: ({ shop }) =>
        step("price", { chunkSize: 200, skip: { limit: 300, on: RangeError } })
          .read(iterableReader(() => Array.from({ length: 1000 }, (_, n) => n)))
          .process(async (n) => {
            if (n < 50) throw new RangeError("Too small.");
            if (n === 50) await sleep(300);
            if (n === 600 && shop === 3) await sleep(110, need("rate"));
            return n;
          })
          .write(() => {}),
    }),
    decider("month end?", () => "NO", { on: { YES: [tasklet("statements", () => {})], NO: [] } }),
    tasklet("report", () => need("printer")),
  ],
});

const parts = fileParts(csvReader("numbers.csv", { fields }), { parts: 2 });

/** Each of two parts of the numbers from 1000 to 2999 waits after about 200, and again after about 600. */
export const halves = job("halves", {
  module,
  schedules: [{ cron: "0 3 29 2 *", timeZone: "UTC" }],
  steps: [
    partitioned("load", {
      workers,
      by: parts,
      step: (part) =>
        step("part", { chunkSize: 100 })
          .read(parts.reader(part))
          .write(async ([{ n }], { signal }) => {
            if (n % 1000 > 150 && n % 1000 < 950) await gate("first gate", signal);
            if (n % 1000 > 550 && n % 1000 < 950) await gate("second gate", signal);
          }),
    }),
  ],
});

const load = (options) =>
  step("load", options)
    .read(csvReader("numbers.csv", { fields }))
    .process((row) => (row.n === 1007 && need("rate"), row))
    .write(() => {});

export const guarded = job("guarded", {
  module,
  steps: [
    load({ on: { FAILED: [tasklet("alert", () => need("pager")), fail()] } }),
    decider("approved?", () => "WAIT", { on: { WAIT: [stop()] } }),
    tasklet("WOMBWOMBWO", () => {}),
  ],
});

export const ledger = job("ledger", { module, steps: [load()] });
export const nightly = job("nightly", { module, steps: [jobStep("books", ledger)] });

/** Commits five chunks in a business database, and waits before the sixth. */
export const elsewhere = job("elsewhere", {
  module,
  steps: [
    step("copy", { chunkSize: 1, database: database("sqlite:business.db") })
      .read(iterableReader(() => [1, 2, 3, 4, 5, 6]))
      .process((n, { signal }) => (n < 6 ? n : gate("first gate", signal).then(() => n)))
      .write(() => {}),
  ],
});

export const locking = job("locking", {
  module,
  locks: { exclusive: ["vault"] },
  steps: [tasklet("hold", ({ signal }) => gate("first gate", signal))],
});
