import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { numbered, onEachBroker, testQueue, type Broker } from "./brokers.ts";

const JOB = fileURLToPath(new URL("killed-job.js", import.meta.url));
const SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
const KILLS = 10;
/** A process commits at most six chunks of 50 before it dies, so every kill finds work left. */
const COUNT = 3500;
const KEPT = range(1, COUNT).filter((n) => n % 7 !== 0);
const TIMEOUT = 180_000;

async function setUp(broker: Broker) {
  const [database, queue] = [await testDatabase("postgres"), await testQueue(broker)];
  for (const table of ["killed", "clean"]) await database.query(`create table ${table} (n integer)`);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url, BROKER_URL: queue.url });
  const start = (args: string, env = {}) => project.start(["run", JOB, "--lease", "1h", ...args.split(" ")], { env });

  /** Most kills come at a random moment. Every third comes between a commit and what has to follow it. */
  async function killAndFinish(args: string, afterKill = async (): Promise<unknown> => 0) {
    const draws = fc.sample(fc.noBias(fc.tuple(fc.integer({ min: 1, max: 4 }), fc.nat(15))), {
      seed: SEED,
      numRuns: KILLS,
    });
    for (const [index, [chunk, delay]] of draws.entries()) {
      const atCommit = index % 3 === 0;
      const running = start(args, { DIE_AFTER: `${chunk} ${atCommit ? "commit" : delay}` });
      await running.printed(/doomed/);
      if (!atCommit) await sleep(delay).then(() => running.child.kill("SIGKILL"));
      expect(await running.ended).toMatchObject({ signal: "SIGKILL" });
      await afterKill();
    }
    const last = await start(args).ended;
    expect(last).toMatchObject({ code: 0 });
  }
  const rows = (table: string) => database.column(`select n from ${table} order by n`);
  return { ...database, queue, start, killAndFinish, rows };
}

describePostgres("under random kills", () => {
  onEachBroker("a table without a key", (broker) => {
    it("gets the rows of a clean run from a queue", { timeout: TIMEOUT }, async () => {
      const { queue, start, killAndFinish, rows, column } = await setUp(broker);
      const clean = await testQueue(broker);
      for (const each of [queue, clean]) await each.send(numbered(range(1, COUNT)));
      let repeats = 0;
      await killAndFinish(`--job consume queue=${queue.name} table=killed`, async () => {
        const [committed] = await column("select count(*) from batch_message_inbox");
        repeats += Number(committed) + (await queue.left()) - COUNT;
      });
      expect(repeats).toBeGreaterThan(0);
      expect(await start(`--job consume queue=${clean.name} table=clean`).ended).toMatchObject({ code: 0 });
      expect([await rows("killed"), await rows("clean"), await queue.left()]).toEqual([KEPT, KEPT, 0]);
    });

    it("gets each row once through the outbox", { timeout: TIMEOUT }, async () => {
      const { queue, start, killAndFinish, rows, column } = await setUp(broker);
      const unsent = async () => Number((await column("select count(*) from batch_message_outbox"))[0]);
      let stranded = 0;
      await killAndFinish(`--job produce queue=${queue.name} count=${COUNT}`, async () => (stranded += await unsent()));
      expect([stranded > 0, await unsent()]).toEqual([true, 0]);
      if (broker === "redis") expect(await queue.left()).toBe(COUNT);
      expect(await start(`--job consume queue=${queue.name} table=killed`).ended).toMatchObject({ code: 0 });
      expect(await rows("killed")).toEqual(KEPT);
    });
  });
});
