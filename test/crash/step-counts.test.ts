import { iterableReader, job, JobLauncher, openRepository, step } from "batchwright";
import { expect, test, vi } from "vitest";
import { failureOf, numbers, range, testBatch } from "../support/batch.ts";
import { describePostgres, onEachDatabase } from "../support/databases.ts";
import { faultyProxy, type Mishap } from "../support/faulty-proxy.ts";
import { testProject } from "../support/processes.ts";

const COUNTS = "select write_count from batch_step_execution order by step_execution_id";

const KILLED = `
  import { iterableReader, job, step } from "batchwright";
  const items = Array.from({ length: 400 }, (_, at) => "\\0" + (at + 1));
  const write = ([item]) => void (item.slice(1) === process.env.DIE_AT && process.kill(process.pid, "SIGKILL"));
  export default job("j", { steps: [step("s", { chunkSize: 1 }).read(iterableReader(() => items)).write(write)] });`;

function* endless() {
  for (let n = 1; ; n++) yield n;
}

onEachDatabase("BATCH_STEP_EXECUTION", (dialect) => {
  test("has exact counts right after a kill among tiny chunks, and after the restart", async () => {
    const { url, column, explorer } = await testBatch(dialect);
    const { cli } = testProject({ "job.js": KILLED }, { BATCHWRIGHT_DB: url });

    expect((await cli("run job.js", { env: { DIE_AT: "334" } })).signal).toBe("SIGKILL");
    expect(await column(COUNTS)).toEqual([333]);
    expect((await explorer.execution(1))?.steps).toMatchObject([{ read: 333, written: 333, commits: 333 }]);
    expect((await cli("run job.js")).code).toBe(0);

    expect(await column(COUNTS)).toEqual([333, 67]);
  });
});

describePostgres("a step of tiny chunks whose writer does not use tx", () => {
  test("has exact counts when it fails", async () => {
    const { launcher } = await testBatch("postgres");
    const load = step("s", { chunkSize: 1 })
      .read(numbers(1000))
      .process((n) => (n % 10 === 0 ? null : n))
      .write(([n]) => expect(n).not.toBe(601));

    const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(execution.steps).toMatchObject([{ read: 600, written: 540, filtered: 60, commits: 600, rollbacks: 1 }]);
  });

  test("shows its counts in the step's row while it waits for its source", async () => {
    const { launcher, column } = await testBatch("postgres");
    async function* source() {
      yield* range(1, 250);
      await vi.waitFor(async () => expect(await column(COUNTS)).toEqual([250]), { timeout: 20_000 });
    }
    const load = step("s", { chunkSize: 1 }).read(iterableReader(source));

    const execution = await launcher.run(job("j", { steps: [load.write(() => {})] }));

    expect(execution.steps).toMatchObject([{ written: 250, commits: 250 }]);
  });

  test("stops when asked", async () => {
    const { launcher, operator } = await testBatch("postgres");
    let written = 0;
    const write = () => {
      if (++written === 400) void operator.stop(1);
    };
    const load = step("s", { chunkSize: 1 }).read(iterableReader(endless)).write(write);

    const { execution } = await failureOf(launcher.run(job("j", { steps: [load] })));

    expect(execution.steps).toMatchObject([{ status: "STOPPED", written, commits: written }]);
  });

  test("writes nothing more once its checkpoint has been taken", async () => {
    const { launcher, query } = await testBatch("postgres");
    const seen: number[] = [];
    async function* source() {
      yield* range(1, 300);
      await vi.waitUntil(() => seen.length >= 300, 30_000);
      await query("delete from batch_lease; update batch_checkpoint set epoch = epoch + 1");
      yield* range(301, 400);
    }
    const load = step("s", { chunkSize: 1 }).read(iterableReader(source));

    const running = launcher.run(job("j", { steps: [load.write((items) => void seen.push(...items))] }));

    await expect(running).rejects.toMatchObject({ code: "OWNERSHIP_LOST" });
    expect(seen.length).toBeLessThanOrEqual(301);
  });

  test.each<Mishap>(["dropped", "unanswered", "late"])("keeps its counts when a commit is %s", async (mishap) => {
    const { url } = await testBatch("postgres");
    let met = 0;
    const proxy = await faultyProxy(url, (sent) =>
      sent.includes('"totals":{"read":400,') && ++met === 1 ? mishap : undefined,
    );
    await using repository = await openRepository(proxy.url);
    const load = step("s", { chunkSize: 1 }).read(numbers(600));
    const write = async ([n]: readonly number[]) => {
      if (n === 550) await proxy.deliverLate();
    };

    const execution = await new JobLauncher(repository, { log() {} }).run(job("j", { steps: [load.write(write)] }));

    expect(met).toBeGreaterThan(0);
    expect(execution.steps).toMatchObject([{ status: "COMPLETED", written: 600, commits: 600 }]);
  });
});
