import { testProject } from "../support/processes.ts";

/** Markup that would show, load something and run if a page took it for HTML. */
export const markup = (word: string) => `<img src=${word} onerror=alert(1)><b>${word}</b>`;

export const IMPORT = `import ${markup("job")}`;

const JOBS = `
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { decider, flow, iterableReader, job, jobStep, partitioned, split, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { z } from "zod";

/** Holds a step until the test makes a file, the step is cancelled, or the test's project is gone. */
async function gate(name, signal) {
  while (!existsSync(name) && existsSync("package.json")) await sleep(20, undefined, { signal });
}
const nothing = (name, options) => tasklet(name, () => null, options);

export const importing = job(${JSON.stringify(IMPORT)}, {
  params: z.object({ file: z.string().describe("The file to load"), note: z.string() }),
  steps: ({ file }) => [
    nothing("prepare"),
    step("load", { chunkSize: 10, skip: { limit: 5, on: (error) => !error.message.startsWith("No rate") } })
      .read(csvReader(file, { fields: { id: field.integer(), amount: field.integer() } }))
      .process(async (order, { signal }) => {
        if (order.id === 11) await gate("second-chunk", signal);
        if (order.id === 31) await gate("fourth-chunk", signal);
        if (order.id !== 35 || existsSync("mended")) return order;
        throw new Error(${JSON.stringify(`No rate for ${markup("error")}`)}, { cause: new RangeError(${JSON.stringify(markup("cause"))}) });
      })
      .write(() => {}),
  ],
});

export const typed = job("typed", {
  params: z.object({
    name: z.string().min(3),
    size: z.number().int().max(100).default(7),
    account: z.bigint().optional(),
    dry: z.boolean().default(true),
    region: z.enum(["east", "west"]),
    day: z.iso.date().optional(),
    at: z.date().optional(),
    ids: z.array(z.number()).default([1]),
    tags: z.array(z.string()).optional(),
    apiKey: z.string(),
  }),
  secrets: { apiKey: "TYPED_KEY" },
  schedules: [{ cron: "0 3 29 2 *", timeZone: "Asia/Tokyo", params: { name: "leap", region: "east" } }],
  steps: [nothing("only")],
});

export const endless = job("endless", {
  locks: { exclusive: ["ledger"] },
  steps: [
    step("count", { chunkSize: 5 })
      .read(iterableReader(function* () { for (let n = 0; existsSync("package.json"); n++) yield n; }))
      .process(async (n) => (await sleep(10), n))
      .write(() => {}),
  ],
});

export const branching = job("branching", {
  steps: [
    flow("outer", [nothing("first"), split("both", [[nothing("left")], [nothing("right")]])]),
    decider("month end?", () => "NO", { on: { YES: [nothing("statements")], NO: [] } }),
    jobStep("nested", job("inner", { steps: [nothing("inside")] })),
    partitioned("parts", {
      workers: 4,
      by: () => Object.fromEntries(Array.from({ length: 60 }, (_, n) => ["part " + n, { n }])),
      step: ({ n }) => tasklet("one", () => { if (n === 57) throw new Error("Part 57 is broken"); }),
      on: { FAILED: [nothing("alert")] },
    }),
  ],
});
`;

export const SECRET = "a-secret-of-the-test";

/** A project whose orders have one record that is rejected, on line 4, and one that fails the job, on line 36. */
export function dashboardProject() {
  const rows = Array.from({ length: 50 }, (_, index) => `${index + 1},${index === 2 ? markup("reject") : 100}`);
  return testProject({ "jobs.ts": JOBS, "orders.csv": `id,amount\n${rows.join("\n")}\n` }, { TYPED_KEY: SECRET });
}
