// An application that serves requests and runs a job on one small pool. Usage: server.js ORM URL RUN [KILL_AT POINT]
// It prints the number of each request that it has stored, and kills itself at POINT once it has come to item KILL_AT.
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { job, JobLauncher, keysetReader, openRepository, step } from "batchwright";
import { APPLICATIONS, endPool } from "./applications.js";

const [orm, url, run, killAt, killPoint] = process.argv.slice(2);
const app = await APPLICATIONS[orm](url);

let reached = 0;
const pass = (point) => point === killPoint && reached >= Number(killAt) && process.kill(process.pid, "SIGKILL");
subscribe("batchwright.protocol", ({ point }) => pass(point));

let requests = 0;
async function request() {
  const n = -(1_000_000 * Number(run) + ++requests);
  await (requests % 2 ? app.add(n) : app.transaction(({ add }) => add(n)));
  writeSync(1, `${n}\n`);
}

/** The writer has a request served between its statements, so that each rollback has one to spare. */
let onServed;
let isRunning = true;
const served = () => new Promise((resolve) => (onServed = resolve));
const serving = (async () => {
  for (; isRunning; onServed?.()) await request();
})();

const service = (id) =>
  app.transaction(async ({ add }) => {
    reached = id;
    await add(1700 * id + 1);
    pass("in the transaction");
    if (id % 17 === 0) await served();
    await add(id);
  });

const load = step("load", { chunkSize: 10, skip: { limit: 100 } })
  .read(keysetReader((after, limit) => app.page(after ?? 0, limit), { key: ({ id }) => id }))
  .write(async (sources) => {
    for (const { id } of sources) {
      await service(id);
      pass("after the transaction");
    }
  });

const repository = await openRepository(app.pool);
await new JobLauncher(repository, { log() {} }).run(job("load", { steps: [load] }));
isRunning = false;
await serving;
await repository.close();
await endPool(app.pool);
