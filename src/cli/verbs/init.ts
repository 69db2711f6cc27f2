import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { nearestHolding } from "../../definition/job-module.ts";
import { commandLine } from "../display/command-line.ts";
import { UsageError } from "../exit-codes.ts";
import { print } from "../output.ts";

const HEAD = `import { decimal, job, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

const fields = { id: field.integer(), amount: field.decimal({ scale: 2 }), day: field.date(), note: field.text() };
`;

const STEPS = `  steps: ({ file }) => {
    if (typeof file !== "string") throw new Error("Name the file to load, as in file=orders.csv");
    return [
      tasklet("prepare", async ({ tx }) => {
        await tx.sql\`create table if not exists sample_orders (id bigint, amount text, day text, note text)\`;
      }),
      // A record that cannot be read is stored as a reject. An eleventh fails the job.
      step("load", { chunkSize: 100, skip: { limit: 10 } })
        .read(csvReader(file, { fields }))
        // Returning null filters an item out.
        .process((order) => (decimal(order.amount).compare(0) === 0 ? null : order))
        .write(tableWriter("sample_orders")),
    ];
  },
});
`;

const JOB = `${HEAD}
// Kill this job at any instant and give the same command again: it resumes from its last commit.
export default job("import-orders", {
${STEPS}`;

const INBOX_JOB = `import { fileURLToPath } from "node:url";
${HEAD}
// Beside this file, whatever the working directory. It may as well be "s3://bucket/" or "sftp://user@host/".
const folder = fileURLToPath(new URL(".", import.meta.url));

// Each file is loaded once, whatever its name. Kill a poll at any instant: the next one resumes from the last commit.
export default job("import-orders", {
  // The sender writes orders.csv.done when orders.csv is whole. Without \`ready\`, a file has to rest for 30 seconds.
  inbox: { files: \`\${folder}incoming/*.csv\`, param: "file", ready: { marker: ".done" } },
${STEPS}`;

/** Writes a job and its data into `directory`, unless a file of such a name is there. */
export async function init(directory: string, { inbox = false }: { readonly inbox?: boolean } = {}): Promise<void> {
  const jobFile = join(directory, `import-orders.${isEsmProject(directory) ? "ts" : "mts"}`);
  const dataFile = join(directory, inbox ? "incoming" : "", "orders.csv");
  const files: [path: string, text: string][] = [
    [jobFile, inbox ? INBOX_JOB : JOB],
    [dataFile, sampleOrders()],
  ];
  if (inbox) files.push([`${dataFile}.done`, ""]);
  const taken = files.find(([path]) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken) throw new UsageError(`${taken[0]} is there already, so nothing was written. Name another directory.`);
  mkdirSync(dirname(dataFile), { recursive: true });
  for (const [path, text] of files) writeFileSync(path, text, { flag: "wx" });

  const installed = nearestHolding(join("node_modules", "batchwright"), dirname(jobFile)) !== undefined;
  await print([
    `Wrote ${jobFile} and ${dataFile}.`,
    ...(installed ? [] : ["", "The job imports batchwright. Install that in this project, as its README shows."]),
    "",
    inbox ? "Load what has arrived:" : "Run the job:",
    `  ${commandLine(inbox ? ["poll", jobFile] : ["run", jobFile, `file=${dataFile}`])}`,
    "",
    "Then look at it in the dashboard:",
    `  ${commandLine(["serve", jobFile])}`,
  ]);
}

/** Outside an ES module project TypeScript takes a `.ts` file for CommonJS, so the sample job is then named `.mts`. */
function isEsmProject(directory: string): boolean {
  const project = nearestHolding("package.json", directory);
  return project !== undefined && /"type"\s*:\s*"module"/.test(readFileSync(join(project, "package.json"), "utf8"));
}

/** A thousand orders, of which ten are for nothing and one cannot be read. */
function sampleOrders(): string {
  const rows = Array.from({ length: 1000 }, (_, index) => {
    const id = index + 1;
    const amount = id === 421 ? "n/a" : id % 100 === 0 ? "0.00" : (((id * 7919) % 50_000) / 100).toFixed(2);
    return `${id},${amount},2025-03-${String(1 + (id % 28)).padStart(2, "0")},${id % 3 === 0 ? "express" : "standard"}\n`;
  });
  return `id,amount,day,note\n${rows.join("")}`;
}
