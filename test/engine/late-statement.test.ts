import {
  job,
  jobStep,
  JobLauncher,
  openRepository,
  partitioned,
  proceed,
  step,
  tasklet,
  type Steps,
  type WriteScope,
} from "batchwright";
import { atLeastOnce, database } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { startProcess, testProject } from "../support/processes.ts";

const ACCEPT = { acceptLateStatement: true };

/** A writer that leaves out the row of item 2, and `send`, which sends that row as a forgotten promise would. */
function forgetful() {
  let kept: WriteScope | undefined;
  const write = async (items: readonly number[], scope: WriteScope) => {
    if (items.includes(2)) kept = scope;
    await insertItems(
      items.filter((n) => n !== 2),
      scope,
    );
  };
  const send = async () => {
    const scope = kept;
    kept = undefined;
    if (scope) await insertItems([2], scope).catch(() => undefined);
  };
  const load = step("load", { chunkSize: 2 }).read(numbers(4)).write(write);
  return { write, send, load };
}

const last = tasklet("last", (scope) => insertItems([9], scope));

onEachDatabase("a statement that comes after its commit", (dialect) => {
  const cases: Record<string, (parts: ReturnType<typeof forgetful>) => Steps> = {
    "in a later chunk, although a FAILED branch would go on": ({ write, send }) => [
      step("load", { chunkSize: 2, on: { FAILED: [proceed()] } })
        .read(numbers(4))
        .write(async (items, scope) => (await send(), write(items, scope))),
    ],
    "in a later step": ({ load, send }) => [load, tasklet("next", send)],
    "after its nested job has completed": ({ load, send }) => [
      jobStep("inner", job("inner", { steps: [load] })),
      tasklet("next", send),
    ],
    "after its partition has completed": ({ load, send }) => [
      partitioned("all", { by: () => ({ only: 1 }), step: () => load }),
      tasklet("next", send),
    ],
  };

  test.for(Object.entries(cases))("holds the instance until it is accepted: %s", async ([, stepsOf]) => {
    const { launcher, items } = await testBatch(dialect);
    const losing = job("j", { steps: [...stepsOf(forgetful()), last] });

    const { execution } = await failureOf(launcher.run(losing));
    const refusal = await failureOf(launcher.run(losing));

    expect(execution.status).toBe("FAILED");
    expect(execution.failures.filter(({ code }) => code === "LATE_STATEMENT")).toHaveLength(1);
    expect(refusal).toMatchObject({ code: "LATE_STATEMENT", execution: { id: execution.id } });
    expect(refusal.message).toMatch(/Step "load(:only)?": A statement came after.*--accept-late-statement/);
    expect(await items()).not.toContain(9);
    await launcher.run(losing, {}, ACCEPT);
    expect(await items()).toEqual([1, 3, 4, 9]);
  });

  test("fails a job that is in its last hook", async () => {
    const { launcher, items } = await testBatch(dialect);
    const { load, send } = forgetful();
    const losing = job("j", { steps: [load], listeners: [{ afterJob: send }] });

    expect(await failureOf(launcher.run(losing))).toMatchObject({
      code: "JOB_FAILED",
      execution: { status: "FAILED" },
    });
    expect((await failureOf(launcher.run(losing))).code).toBe("LATE_STATEMENT");
    expect(await items()).toEqual([1, 3, 4]);
  });

  test("fails a job that has completed, even if its repository has been closed", async () => {
    const { url, launcher, operator, explorer, items } = await testBatch(dialect);
    const { load, send } = forgetful();
    const losing = job("j", { steps: [load] });
    const own = await openRepository(url);
    const { id } = await new JobLauncher(own, { log() {} }).run(losing).finally(() => own.close());

    await send();

    await expect.poll(async () => (await explorer.execution(id))?.status, { timeout: 20_000 }).toBe("FAILED");
    expect((await failureOf(launcher.run(losing))).code).toBe("LATE_STATEMENT");
    expect((await (await operator.restart(losing, id, ACCEPT)).completion).status).toBe("COMPLETED");
    expect(await items()).toEqual([1, 3, 4]);
  });

  test("is accepted once, and for good", async () => {
    const { launcher } = await testBatch(dialect);
    const { load, send } = forgetful();
    const errors = [new Error("Down.")];
    const flaky = tasklet("flaky", () => errors.length > 0 && Promise.reject(errors.pop()));
    const losing = job("j", { steps: [load, tasklet("next", send), flaky] });

    await failureOf(launcher.run(losing));
    expect((await failureOf(launcher.run(losing, {}, ACCEPT))).message).toContain("Down.");

    expect((await launcher.run(losing)).status).toBe("COMPLETED");
  });

  test("needs no acceptance if its chunk has rolled back, since the restart writes that again", async () => {
    const { launcher, items } = await testBatch(dialect);
    const { write, send } = forgetful();
    const listeners = [{ afterWrite: () => Promise.reject(new Error("Down.")) }];
    const failing = step("load", { listeners }).read(numbers(4)).write(write);
    await failureOf(launcher.run(job("j", { steps: [failing] })));

    void send();

    await launcher.run(job("j", { steps: [step("load").read(numbers(4)).write(insertItems)] }));
    expect(await items()).toEqual(range(1, 4));
  });

  test("is also caught in the second database of atLeastOnce", async () => {
    const { launcher } = await testBatch(dialect);
    const second = await testDatabase("sqlite");
    await second.query("create table items (n integer)");
    const { write, send } = forgetful();
    const load = step("load")
      .read(numbers(4))
      .write(atLeastOnce(write, { database: database(second.url) }));
    const losing = job("j", { steps: [load, tasklet("next", send)] });

    await failureOf(launcher.run(losing));

    expect((await failureOf(launcher.run(losing))).code).toBe("LATE_STATEMENT");
  });
});

/** The second chunk sets off a statement of the first, in a callback that nothing awaits. */
const jobOf = (steps: string, late = "first.sql`insert into items values (0)`") => `
  import { iterableReader, job, partitioned, step } from "batchwright";
  import { sql } from "batchwright/sql";
  let first;
  const load = step("load", { chunkSize: 1 }).read(iterableReader(() => [1, 2])).write(async ([n], { tx }) => {
    if (first) await new Promise(() => setImmediate(async () => void (await ${late})));
    first = tx;
    await tx.sql\`insert into items values (\${n})\`;
  });
  export default job("j", { module: import.meta.url, steps: [${steps}] });`;

test.for(["load", `partitioned("all", { by: () => ({ only: 1 }), step: () => load, workers: { threads: 1 } })`])(
  "the command line refuses an instance with a late statement until it is accepted: %s",
  { tags: "slow" },
  async (steps) => {
    const { url, query, column } = await testDatabase("sqlite");
    await query("create table items (n integer)");
    const { cli } = testProject({ "job.js": jobOf(steps) });

    expect(await cli(["run", "job.js", "--db", url])).toMatchObject({ code: 1 });
    expect(await cli(["restart", "1", "--db", url])).toMatchObject({
      code: 6,
      stderr: expect.stringContaining("--accept-late-statement"),
    });
    expect(await cli(["run", "job.js", "--db", url, "--accept-late-statement"])).toMatchObject({ code: 0 });
    expect(await column("select n from items order by n")).toEqual([1, 2]);
  },
);

test.for(["first.sql`insert into items values (0)`", "first.defer(sql`insert into items values (0)`)"])(
  "a script that dies of the late %s has recorded it first",
  { tags: "slow" },
  async (late) => {
    const { url, query } = await testDatabase("sqlite");
    await query("create table items (n integer)");
    const script = `
      import { JobLauncher, openRepository } from "batchwright";
      import job from "./job.js";
      await new JobLauncher(await openRepository(process.argv[2])).run(job).catch(() => {});`;
    const { cli, directory } = testProject({ "job.js": jobOf("load", late), "script.js": script });

    const died = await startProcess(process.execPath, ["script.js", url], { cwd: directory }).ended;

    expect(died).toMatchObject({ code: 1, stderr: expect.stringContaining("LateStatementError") });
    expect(await cli(["run", "job.js", "--db", url])).toMatchObject({ code: 6 });
  },
);
