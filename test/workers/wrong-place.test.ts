import { readFileSync } from "node:fs";
import { iterableReader, job, JobLauncher, jobStep, openRepository, partitioned, step, tasklet } from "batchwright";
import { AutoResume, createJobRunner, listOwed } from "batchwright/operations";
import { database, tableReader, tableWriter } from "batchwright/sql";
import { enqueue, onWorker, remote } from "batchwright/workers";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { numbers } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";
import { describeRedis, localWorker, testCluster } from "./cluster.ts";

const queue = process.env.BATCHWRIGHT_TEST_REDIS;
const workers = remote({ queue });
const quiet = { log() {}, handleSignals: false };

async function withItems(...items: number[]) {
  const made = await testDatabase("sqlite");
  await made.query("create table items (n integer)");
  for (const n of items) await made.query(`insert into items values (${n})`);
  return made;
}

/** Copies a repository while a step's messages wait for workers, and resolves once the original has moved on. */
async function copyDuringStep({ column, query, project }: Awaited<ReturnType<typeof testCluster>>) {
  const beat = async () => Number((await column("select beat from batch_handshake_mark"))[0]);
  await expect.poll(beat).toBeGreaterThan(0);
  await query(`vacuum into '${project.path("staging.db")}'`);
  const copied = await beat();
  await expect.poll(beat).toBeGreaterThan(copied + 1);
  const staging = await openRepository(`sqlite:${project.path("staging.db")}`);
  onTestFinished(() => staging.close());
  return staging;
}

const LOAD = `
  import { job, step } from "batchwright";
  import { csvReader } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  export default job("load", { steps: ({ file }) => [step("load").read(csvReader(file)).write(tableWriter("items"))] });`;

describeRedis("a copy of the repository that was made while work waited in the queue", () => {
  test("processes none of its items", async () => {
    const cluster = await testCluster("redis", "sqlite");
    const price = (rate: number) => {
      const pricing = step("price", { workers }).read(numbers(3));
      return job("j", { version: 1, steps: [pricing.process((n) => ({ n: n * rate })).write(tableWriter("items"))] });
    };
    const running = await new JobLauncher(cluster.repository, quiet).start(price(100));

    await (await localWorker(await copyDuringStep(cluster), price(1))).logs(/so it is a copy/);
    await localWorker(cluster.repository, price(100));
    await running.completion;

    expect(await cluster.items()).toEqual([100, 200, 300]);
  });

  test("writes no partition to the original's target", async () => {
    const [cluster, target] = [await testCluster("redis", "sqlite"), await withItems()];
    const load = (n: number) => {
      const writer = tableWriter("items", { database: database(target.url) });
      const part = () =>
        step("part")
          .read(iterableReader(() => [{ n }]))
          .write(writer);
      return job("j", { version: 1, steps: [partitioned("load", { by: () => ({ a: 1 }), step: part, workers })] });
    };
    const running = await new JobLauncher(cluster.repository, quiet).start(load(100));

    await (await localWorker(await copyDuringStep(cluster), load(1))).logs(/so it is a copy/);
    await localWorker(cluster.repository, load(100));
    await running.completion;

    expect(await target.column("select n from items")).toEqual([100]);
  });
});

const LATE = `
  import { compositeWriter, iterableReader, job, lateBound, partitioned, step } from "batchwright";
  import { csvWriter, splitWriter } from "batchwright/files";
  import { database, tableReader, tableWriter } from "batchwright/sql";
  import { onWorker } from "batchwright/workers";
  const sales = () => ({ database: database(process.env.SALES_DB) });
  const one = iterableReader(() => [{ n: 1 }]);
  const files = compositeWriter([
    csvWriter(new URL("out/items.csv", import.meta.url).pathname),
    splitWriter({ by: "n", to: (name) => csvWriter("by/" + name + ".csv") }),
  ]);
  export const load = job("load", { steps: [
    partitioned("load", { by: () => ({ a: 1 }), step: () => step("part").read(one).write(tableWriter("items", sales())) }),
  ] });
  export const report = job("report", { steps: [
    onWorker(step("report").read(lateBound(() => tableReader("items", { key: ["n"], ...sales() }))).write(files)),
  ] });`;

describeRedis("a worker with other settings", () => {
  test("leaves to another a queued launch's partitions, a late-bound source and an output file", async () => {
    const { project } = await testCluster("redis", "sqlite");
    const [sales, other] = [await withItems(), await withItems(9)];
    project.write("late.js", LATE);
    project.write("elsewhere/.keep", "");
    const env = { SALES_DB: sales.url };
    const workerIn = (directory: string, SALES_DB: string) =>
      project.start(["worker", project.path("late.js")], { cwd: project.path(directory), env: { SALES_DB } });

    await project.cli("enqueue late.js --job load", { env });
    const misled = workerIn(".", other.url);
    await misled.printed(/job "load": its SALES_DB names/);
    const elsewhere = workerIn("elsewhere", sales.url);
    await elsewhere.printed(/execution 1: COMPLETED/);
    const manager = project.start(["run", "late.js", "--job", "report"], { env });
    await misled.printed(/job "report": its SALES_DB names/);
    await misled.end("SIGTERM");
    await elsewhere.printed(/would write its file in .*elsewhere.by,/);
    workerIn(".", sales.url.replace("sqlite:/", "sqlite:/./"));
    await manager.printed(/COMPLETED/);

    expect(readFileSync(project.path("out/items.csv"), "utf8")).toBe("n\n1\n");
    expect(await other.column("select n from items")).toEqual([9]);
  });
});

describeRedis("a queued launch", () => {
  test("is not run in a copy of the repository", async () => {
    const { project, repository, query } = await testCluster("redis", "sqlite");
    const pay = job("pay", { version: 1, steps: [tasklet("pay", () => {})] });
    await enqueue(repository, pay, {}, { queue });
    await query(`vacuum into '${project.path("staging.db")}'`);
    const staging = await openRepository(`sqlite:${project.path("staging.db")}`);
    onTestFinished(() => staging.close());

    await (await localWorker(staging, pay)).logs(/staging.db may be a copy of that. If it is, dequeue it here/);
    await (await localWorker(repository, pay)).logs(/COMPLETED/);
  });

  test("is run under another address of its repository, also once the server has been replaced", async () => {
    const { repository, url, query } = await testCluster("redis", "postgres");
    const pay = job("pay", { version: 1, steps: [tasklet("pay", () => {})] });
    const aliased = await openRepository(`${url}${url.includes("?") ? "&" : "?"}application_name=worker`);
    onTestFinished(() => aliased.close());
    await enqueue(repository, pay, { n: 1 }, { queue });
    const first = await localWorker(aliased, pay);
    await first.logs(/execution 1: COMPLETED/);
    await first.drain();

    await enqueue(repository, pay, { n: 2 }, { queue });
    await query(`update batch_queued_launch set request = replace(request, '"identity":"', '"identity":"former')`);
    await (await localWorker(aliased, pay)).logs(/execution 2: COMPLETED/);
  });

  test("that a pool has queued waits after a restart of the server, until the worker has known that pool", async () => {
    const { repository, url, query } = await testCluster("redis", "postgres");
    const pay = job("pay", { version: 1, steps: [tasklet("pay", () => {})] });
    const pool = new pg.Pool({ connectionString: url });
    const pooled = await openRepository(pool);
    onTestFinished(() => pooled.close().then(() => pool.end()));
    const restartServer = () =>
      query(`update batch_queued_launch set request = replace(request, '"identity":"', '"identity":"former')`);
    await enqueue(pooled, pay, { n: 1 }, { queue });
    await restartServer();
    const first = await localWorker(repository, pay);

    await expect
      .poll(() => listOwed(repository))
      .toMatchObject([{ kind: "launch", reason: expect.stringMatching(/restarted or moved, enqueue it again/) }]);
    await first.drain();
    await enqueue(pooled, pay, { n: 1 }, { queue });
    const second = await localWorker(repository, pay);
    await second.logs(/execution 1: COMPLETED/);
    await second.drain();

    await enqueue(pooled, pay, { n: 2 }, { queue });
    await restartServer();
    await (await localWorker(repository, pay)).logs(/execution 2: COMPLETED/);
  });

  test("is left to a worker that has the source for which it was asked", async () => {
    const { repository, items } = await testCluster("redis", "sqlite");
    const [source, other] = [await withItems(1), await withItems(9)];
    const copy = ({ url }: typeof source) => {
      const reader = tableReader("items", { key: ["n"], database: database(url) });
      return job("j", { version: 1, steps: [step("copy").read(reader).write(tableWriter("items"))] });
    };
    await enqueue(repository, copy(source), {}, { queue });

    await (await localWorker(repository, copy(other))).logs(/it would read .* another database/);
    await (await localWorker(repository, copy(source))).logs(/COMPLETED/);

    expect(await items()).toEqual([1]);
  });

  test.for(["a nested job", "onWorker"])("is left to a worker that has the target of a step in %s", async (place) => {
    const { repository } = await testCluster("redis", "sqlite");
    const [target, other] = [await withItems(), await withItems()];
    const load = ({ url }: typeof target) => {
      const inner = step("load")
        .read(iterableReader(() => [{ n: 1 }]))
        .write(tableWriter("items", { database: database(url) }));
      const outer =
        place === "onWorker" ? onWorker(inner, { queue }) : jobStep("nest", job("inner", { steps: () => [inner] }));
      return job("j", { version: 1, steps: [outer] });
    };
    await enqueue(repository, load(target), {}, { queue });

    await (await localWorker(repository, load(other))).logs(/not the database that the work was meant for/);
    await (await localWorker(repository, load(target))).logs(/execution 1: COMPLETED/);

    expect([await target.column("select n from items"), await other.column("select n from items")]).toEqual([[1], []]);
  });

  test("is not run on another file under the same path, but on an equal copy, or on the file itself once mended", async () => {
    const { project, items } = await testCluster("redis", "sqlite");
    const files = { "a.csv": 1, "stale/a.csv": 9, "equal/a.csv": 1, "b.csv": 8 };
    for (const [path, n] of Object.entries(files)) project.write(path, `n\n${n}\n`);
    project.write("load.js", LOAD);
    const workerIn = (directory: string) =>
      project.start(["worker", project.path("load.js")], { cwd: project.path(directory) });

    await project.cli("enqueue load.js file=a.csv");
    const stale = workerIn("stale");
    await stale.printed(/stale.a\.csv differs from the one that was meant/);
    const equal = workerIn("equal");
    await equal.printed(/COMPLETED/);
    await Promise.all([stale.end("SIGTERM"), equal.end("SIGTERM")]);
    await project.cli("enqueue load.js file=b.csv");
    project.write("b.csv", "n\n2\n");
    await workerIn(".").printed(/execution 2: COMPLETED/);

    expect(await items()).toEqual([1, 2]);
  });

  test("whose worker has died is not resumed by a server, also once it has been cancelled", async () => {
    const { project, repository, worker, allow, waiting } = await testCluster("redis", "sqlite");
    allow(0);
    await project.cli("enqueue jobs.js --job plain");
    const killed = await worker();
    await waiting(killed);
    await killed.end("SIGKILL");
    allow(200);
    const served = job("plain", { module: `file://${project.path("jobs.js")}`, steps: [tasklet("unused", () => {})] });
    const server = new AutoResume(repository, createJobRunner(repository, [served]), quiet);

    expect(await server.resumeCrashed()).toBe(0);
    expect(await listOwed(repository)).toMatchObject([{ kind: "launch", executionId: 1 }]);
    expect(await project.cli("abandon --queued plain")).toMatchObject({ code: 0 });
    expect(await server.resumeCrashed()).toBe(0);
  });
});
