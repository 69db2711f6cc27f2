import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { JobFailedError, JobLauncher, job, openRepository, partitioned, step, tasklet } from "batchwright";
import { csvReader, field, jsonLinesReader, jsonLinesWriter, xmlReader } from "batchwright/files";
import { createHandler } from "batchwright/server";
import { tableWriter } from "batchwright/sql";

// Every other entry point must bundle too.
export * as messaging from "batchwright/messaging";
export * as operations from "batchwright/operations";
export * as testing from "batchwright/testing";
export * as workers from "batchwright/workers";

const copy = step("copy").read(jsonLinesReader("in/long.jsonl"));
const load = job("load", {
  steps: [
    tasklet("prepare", ({ tx }) => tx.sql`create table towns (id integer primary key, name text)`),
    step("load", { threads: 2, skip: { limit: 1 } })
      .read(csvReader("in/*.csv", { encoding: "windows-1252", fields: { id: field.integer(), name: field.text() } }))
      .process((town) => town)
      .write(tableWriter("towns")),
    partitioned("parts", {
      by: () => ({ only: {} }),
      workers: { threads: 2 },
      step: () => copy.write(jsonLinesWriter("long.jsonl", { encoding: "windows-1252" })),
    }),
  ],
});
const xml = step("read").read(xmlReader("in/long.jsonl", { element: "a" }));

async function main() {
  const long = '{"n":12345678901234567890,"name":"Tromsø"}\n';
  mkdirSync("in");
  writeFileSync("in/long.jsonl", long);
  writeFileSync(
    "in/towns.csv",
    `id,name\n${Array.from({ length: 20_000 }, (_, id) => `${id},Tromsø\n`).join("")}0,Oslo\n`,
    "latin1",
  );
  const repository = await openRepository("sqlite:batchwright.db");
  const launcher = new JobLauncher(repository);

  const { steps } = await launcher.run(load);
  assert.equal(steps[1]?.written, 20_000);
  assert.equal(readFileSync("long.jsonl", "latin1"), long);
  const lacking = await launcher.run(job("xml", { steps: [xml.write(() => {})] })).catch((error) => error);
  assert(lacking instanceof JobFailedError);
  assert.match(lacking.message, /npm install saxes/);

  const handler = createHandler({ repository, token: false });
  const get = async (path: string) => (await handler(new Request(`http://localhost${path}`))).text();
  assert((await get("/app.js")).length > 10_000);
  assert.match(await get("/metrics"), /job_name="load"/);
  await repository.close();
  console.log("The bundle is whole.");
}

void main();
