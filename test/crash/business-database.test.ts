import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const JOB = fileURLToPath(new URL("jobs/elsewhere.js", import.meta.url));

async function setUp(home: Dialect, away: Dialect) {
  const [repository, target] = [await testDatabase(home), await testDatabase(away)];
  await target.query("create table items (n integer)");
  const project = testProject({}, { BATCHWRIGHT_DB: repository.url, TARGET: target.url });
  return {
    start: (env = {}, lease = "1h") => project.start(["run", JOB, "--lease", lease], { env }),
    expectCleanResult: async () => {
      const kept = range(0, 20_000).filter((n) => n === 0 || n % 1000 !== 0);
      expect(await target.column("select n from items order by n")).toEqual(kept);
      const [written] = await repository.column("select sum(WRITE_COUNT) from BATCH_STEP_EXECUTION");
      expect(Number(written)).toBe(19_980);
      const rejects = await project.json("rejects 1");
      expect(rejects.map(({ line }) => line)).toEqual(range(1, 20).map((n) => n * 1000));
    },
  };
}

onEachDatabase("a job with its repository", (home) =>
  onEachDatabase("and its table", (away) => {
    it("gives a clean run's rows, counts and rejects under eight random kills", { timeout: 180_000 }, async () => {
      const { start, expectCleanResult } = await setUp(home, away);
      const delays = fc.sample(fc.noBias(fc.nat(30)), { seed: home.length + 10 * away.length, numRuns: 8 });

      for (const [round, delay] of delays.entries()) {
        const running = start({ HOLD_AT: String(2500 * round + 2000) });
        await running.printed(round % 3 === 0 ? /started/ : /read \d+;/);
        await sleep(delay);
        expect(await running.end("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
      }

      expect(await start().ended).toMatchObject({ code: 0 });
      await expectCleanResult();
    });
  }),
);

onEachDatabase("a frozen owner of a step that writes to a business database", (away) => {
  it("commits nothing there when it wakes", async () => {
    const { start, expectCleanResult } = await setUp("sqlite", away);
    const frozen = start({ FREEZE_AT: "5000" }, "400ms");
    await frozen.printed(/read 5000;/);

    expect(await start().ended).toMatchObject({ code: 0 });

    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    await expectCleanResult();
  });
});
