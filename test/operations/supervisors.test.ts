import { AutoResume, createJobRunner } from "batchwright/operations";
import { job } from "batchwright";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { range } from "../support/batch.ts";
import { onEachDatabase, type Dialect } from "../support/databases.ts";
import { supervisedProject } from "./supervised.ts";

/** Writes the numbers up to 120 in chunks of ten, and does `atEach` with each number `n`. */
function loading(atEach: string, options = "") {
  return jobFile(`const die = () => process.kill(process.pid, "SIGKILL");
  export default job("load", { ${options} steps: [step("load", { chunkSize: 10 })
    .read(iterableReader(() => Array.from({ length: 120 }, (_, index) => index + 1)))
    .process(async (n, { step: { executionId } }) => { ${atEach}; return n; })
    .write(async (items, { tx }) => { for (const n of items) await tx.sql\`insert into items values (\${n})\`; })] });`);
}

/** Auto-resume in this process, one look at a time, with the jobs in processes of their own. */
async function watched(dialect: Dialect, jobText: string, options = {}) {
  const project = await supervisedProject(dialect, jobText);
  const module = pathToFileURL(project.path("job.js")).href;
  const real = createJobRunner(project.repository, [job("load", { module, steps: [], ...options })]);
  const runner = {
    ...real,
    restart: async (...args: Parameters<typeof real.restart>) => {
      const started = await real.restart(...args);
      await started.exited;
      return started;
    },
  };
  const resumer = (own = runner) =>
    new AutoResume(project.repository, own, { log: (entry) => project.logged.push(entry) });
  const codes = () => project.column("select exit_code from batch_job_execution order by job_execution_id");
  return { ...project, runner, resumer, codes };
}

onEachDatabase("supervisors", (dialect) => {
  test("two schedulers, killed one after the other, run each tick once", async () => {
    const ticking = jobFile(`export default job("tick", { schedules: [{ cron: "* * * * * *" }], steps: [
      tasklet("note", ({ tx, params }) => tx.sql\`insert into items values (\${params["schedule.time"] / 1000})\`)] });`);
    const { supervisor, items, column } = await supervisedProject(dialect, ticking);
    expect((await supervisor({ DIE_AT_LAUNCH: "1" }).ended).signal).toBe("SIGKILL");
    const [registered] = await column("select settled_ms from batch_schedule");

    const both = [supervisor(), supervisor()];
    const starter = await Promise.race(both.map((each) => each.printed(/Started the run/).then(() => each)));
    await expect.poll(async () => (await items()).length).toBeGreaterThan(1);
    await starter.end("SIGKILL");
    const atKill = (await items()).length;
    await expect.poll(async () => (await items()).length).toBeGreaterThan(atKill + 2);
    await Promise.all(both.map((each) => each.end("SIGKILL")));
    await expect.poll(() => column("select count(*) from batch_lease")).toEqual([0]);

    const ran = await items();
    const first = Math.floor(Number(registered) / 1000) + 1;
    expect(ran).toEqual(range(first, first + ran.length - 1));
    expect(
      await column("select count(*) from batch_job_execution group by job_instance_id having count(*) > 1"),
    ).toEqual([]);
  });

  test("resume a crashed execution once, and leave it when it then fails", async () => {
    const text = loading(`if (n === 15 && executionId === 1) die(); if (n === 25) throw new Error("bad")`);
    const { cli, resumer, runner, codes, items } = await watched(dialect, text);
    await cli("run job.js");
    // The second has decided too, and launches only after the first one's run has failed.
    const late = resumer({
      ...runner,
      restart: async (...args) => (await resumer().resumeCrashed(), runner.restart(...args)),
    });

    expect(await late.resumeCrashed()).toBe(0);
    expect(await resumer().resumeCrashed()).toBe(0);
    expect(await codes()).toEqual(["CRASHED", "FAILED"]);
    expect(await items()).toEqual(range(1, 20));
  });

  test("give up on a record that kills the process, and say where it is", async () => {
    const { cli, resumer, codes, explorer, logged, column } = await watched(dialect, loading("if (n === 25) die()"));
    await cli("run job.js");
    while ((await resumer().resumeCrashed()) > 0);

    expect(await codes()).toEqual(Array(4).fill("CRASHED"));
    const where = /died 3 times in a row without a commit, in step "load", in the chunk after record 20/;
    expect((await explorer.execution(4))?.failures.at(-1)).toMatchObject({
      code: "NOT_RESUMED",
      message: expect.stringMatching(where),
    });
    expect(logged.filter(({ level }) => level === "error")).toHaveLength(1);
    expect(await resumer().resumeCrashed()).toBe(0);
    expect(await column("select count(*) from batch_recovery")).toEqual([0]);
    expect((await cli("run job.js")).stderr).toMatch(where);
  });
});

test("kills between which the job commits are resumed ten times, and no more", async () => {
  const { cli, resumer, codes, logged, items } = await watched(
    "sqlite",
    loading("if (n === 10 * executionId + 5) die()"),
  );
  await cli("run job.js");
  while ((await resumer().resumeCrashed()) > 0);
  expect(await codes()).toHaveLength(11);
  expect(logged.at(-1)?.message).toMatch(/died 11 times in a row/);
  expect([(await cli("run job.js")).code, await items()]).toEqual([0, range(1, 120)]);
});

test("a supervisor resumes by itself, even after a resume that closed the execution and then died", async () => {
  const project = await watched("sqlite", loading("if (n === 15 && executionId === 1) die()"));
  await project.cli("run job.js");
  const halfway = {
    ...project.runner,
    restart: async () => (await project.operator.waitFor(1), Promise.reject(new Error("killed"))),
  };
  await project.resumer(halfway).resumeCrashed();
  expect(await project.codes()).toEqual(["CRASHED"]);

  project.supervisor();
  await expect.poll(project.codes).toEqual(["CRASHED", "COMPLETED"]);
  expect(await project.items()).toEqual(range(1, 120));
});

test("a live process whose lease has lapsed is not taken for dead, and one that was asked to stop is not resumed", async () => {
  const { start, resumer, codes, operator, query } = await watched(
    "sqlite",
    loading(`console.log("in"); await waitFor("never")`),
  );
  const run = start("run job.js --lease 1h");
  await run.printed(/^in/);
  await query("update batch_lease set duration_ms = -1");
  expect(await resumer().resumeCrashed()).toBe(0);
  expect(await codes()).toEqual(["UNKNOWN"]);

  await operator.stop(1);
  await run.end("SIGKILL");
  expect([await resumer().resumeCrashed(), await resumer().resumeCrashed()]).toEqual([0, 0]);
  expect(await codes()).toEqual(["CRASHED"]);
});

test("a job that is not restartable is closed and not resumed", async () => {
  const { cli, resumer, codes, logged } = await watched("sqlite", loading("die()", "restartable: false,"), {
    restartable: false,
  });
  await cli("run job.js");
  await resumer().resumeCrashed();
  expect([await codes(), logged.at(-1)?.message]).toEqual([["CRASHED"], expect.stringMatching(/not restartable/)]);
});
