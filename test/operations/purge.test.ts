import {
  decider,
  iterableReader,
  job,
  jobStep,
  partitioned,
  repositorySchema,
  step,
  tasklet,
  ValidationError,
} from "batchwright";
import { checkFile, csvReader } from "batchwright/files";
import { purge, supervise } from "batchwright/operations";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { jobFile, taskletFile } from "../cli/job-files.ts";
import { failureOf, insertItems, numbers, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, testDatabase, type TestDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { gate, localRunner } from "./local-runner.ts";

const post = job("post", {
  nonIdentifying: ["fails"],
  steps: ({ fails }) => [tasklet("post", () => (fails ? Promise.reject(new Error("no")) : undefined))],
});

const rejecting = (name: string, count: number) =>
  step(name, { skip: { limit: 100_000 } })
    .read(numbers(count))
    .process(() => Promise.reject(new ValidationError("bad")))
    .write(() => {});

const makeOld = ({ query }: Pick<TestDatabase, "query">) =>
  query("update batch_job_execution set last_updated = '2020-01-01 00:00:00'").then(() =>
    query("update batch_job_execution set end_time = last_updated where end_time is not null"),
  );

function archived(directory: string) {
  return readdirSync(directory)
    .filter((name) => name.endsWith(".jsonl"))
    .flatMap((name) => readFileSync(join(directory, name), "utf8").trimEnd().split("\n"))
    .map((line) => JSON.parse(line) as { table: string; row: Record<string, unknown> });
}

const TABLES = [...repositorySchema("sqlite").matchAll(/CREATE TABLE BATCH_(\w+)/g)].map(([, name]) => `${name}`);

/** The tables that do not grow with the history, and the two that a purge fills. */
const STANDING = ["SCHEMA", "FLOW", "PURGED_INSTANCE", "PURGED_JOB", "WORK_KEY"];
/** The tables whose rows end with the work that they describe, or belong to no instance. */
const PASSING = [
  "HANDSHAKE_MARK",
  "HANDSHAKE_TERMS",
  "LEASE",
  "ISSUED_KEYS",
  "KEY_SNAPSHOT",
  // These expire by a time of their own, and test/undo holds the purge to that.
  "UNDO_STEP",
  "UNDO_ENTRY",
  "UNDO_BLOCK",
  "UNDO_ALIAS",
  // A purge keeps an alert that waits and the newest mark. test/alerts and test/sql/watermarks.test.ts hold it to that.
  "ALERT",
  "ALERT_CURSOR",
  "ALERT_UNREAD",
  "WATERMARK",
  "STAGED_OUTPUT",
  "STRAY_UPLOAD",
  "OUTPUT_SEGMENT",
  "RESOURCE_LOCK",
  "RECOVERY",
  "ARRIVAL",
  "FILE_INBOX",
  "SCHEDULE",
  "SCHEDULE_LEASE",
  "UNFINISHED_INSTANCE",
  "MESSAGE_STEP",
  "WORKER",
  "QUEUED_LAUNCH",
  "BACKFILL",
  "MESSAGE_INBOX",
  "MESSAGE_OUTBOX",
];

onEachDatabase("a purge", (dialect) => {
  test("beside a running job keeps what is unfinished or young, and what it removes is still refused", async () => {
    const batch = await testBatch(dialect);
    const { launcher, operator, repository, explorer } = batch;
    await failureOf(launcher.run(post, { day: 1, fails: true }));
    const completed = await launcher.run(post, { day: 1 });
    await operator.abandon((await failureOf(launcher.run(post, { day: 2, fails: true }))).execution.id);
    await failureOf(launcher.run(post, { day: 3, fails: true }));
    const purged = gate();
    const load = step("load", { chunkSize: 1 })
      .read(iterableReader(() => range(1, 30)))
      .process(async (n) => (n === 30 && (await purged.opened), n))
      .write(insertItems);
    const running = await launcher.start(job("load", { steps: [load] }));
    await makeOld(batch);
    await launcher.run(post, { day: 4 });

    const expected = { instances: 2, executions: 3, kept: 2, jobs: [{ job: "post", instances: 2, executions: 3 }] };
    expect(await purge(repository, { olderThan: "90d", preview: true })).toMatchObject(expected);
    expect(await purge(repository, { olderThan: "90d", job: "load" })).toMatchObject({ instances: 0, kept: 1 });
    expect(await purge(repository, { olderThan: "90d" })).toMatchObject(expected);
    purged.open();
    await running.completion;

    expect(await batch.items()).toEqual(range(1, 30));
    expect(await failureOf(launcher.run(post, { day: 1 }))).toMatchObject({
      code: "ALREADY_COMPLETE",
      execution: { id: completed.id },
    });
    expect((await failureOf(launcher.run(post, { day: 2 }))).code).toBe("ABANDONED");
    expect((await explorer.instances()).items).toHaveLength(3);
    expect((await launcher.run(post, { day: 3 })).status).toBe("COMPLETED");
  });

  test("archives and then empties every table that grows", async () => {
    const { launcher, operator, repository, column } = await testBatch(dialect);
    const parts = partitioned("parts", { by: () => ({ a: {}, b: {} }), step: () => rejecting("part", 2) });
    const file = join(scratchDirectory(), "in.csv");
    writeFileSync(file, "n\n1\n");
    const check = checkFile("check", csvReader(file));
    const note = tasklet("note", ({ log }) => log.info("Noted."));
    const choice = decider("choice", () => "ON", { on: { ON: [] } });
    const everything = job("everything", {
      nonIdentifying: ["fails"],
      steps: ({ fails }) => [
        check,
        note,
        choice,
        rejecting("many", 2500),
        parts,
        jobStep("inner", post, { params: { fails } }),
      ],
    });
    await failureOf(launcher.run(everything, { fails: true }));
    await launcher.run(everything, { fails: false });
    await (
      await operator.replay(everything, 1, { rejects: [{ id: 1 }], alone: true })
    ).completion;
    const sizes = async () => {
      const growing = TABLES.filter((name) => !STANDING.includes(name));
      const found: Record<string, unknown> = {};
      for (const name of growing) [found[name]] = await column(`select count(*) from BATCH_${name}`);
      return found;
    };
    await expect.poll(() => column("select 1 from batch_log_line")).toHaveLength(1);
    const before = await sizes();
    // A new table must be filled by this job, or be listed above with the reason why no purge need clear it.
    expect(
      Object.keys(before)
        .filter((name) => before[name] === 0)
        .sort(),
    ).toEqual(PASSING.toSorted());

    const archive = join(scratchDirectory(), "new", "archive");
    await purge(repository, { olderThan: "0s", archive });

    expect(Object.entries(await sizes()).filter(([, size]) => size !== 0)).toEqual([]);
    const rows = archived(archive);
    const counts = Object.keys(before).map((name) => [
      name,
      rows.filter(({ table }) => table === `BATCH_${name}`).length,
    ]);
    expect(Object.fromEntries(counts)).toEqual(before);
    expect(rows[0]).toMatchObject({ table: "BATCH_JOB_INSTANCE", row: { job_name: "everything" } });
  });

  test("keeps a completed nested job until the job around it has ended for good", async () => {
    const { launcher, repository } = await testBatch(dialect);
    const outer = job("outer", {
      nonIdentifying: ["fails"],
      steps: ({ fails }) => [jobStep("first", post, { params: {} }), jobStep("second", post, { params: { fails } })],
    });
    await failureOf(launcher.run(outer, { fails: true }));
    expect(await purge(repository, { olderThan: "0s" })).toMatchObject({ instances: 0, kept: 3 });
    await launcher.run(outer, { fails: false });
    expect(await purge(repository, { olderThan: "0s" })).toMatchObject({ instances: 3, kept: 0 });
  });

  test("does not free a run's number", async () => {
    const { launcher, repository } = await testBatch(dialect);
    await failureOf(launcher.run(post, { other: 1, fails: true }, { next: true }));
    await launcher.run(post, {}, { next: true });
    await purge(repository, { olderThan: "0s" });
    expect((await launcher.run(post, {}, { next: true })).parameters).toEqual({ "run.id": 3 });
  });

  test("that is killed midway is finished by two others at once, with every row in the archive", async () => {
    const { launcher, url, column } = await testBatch(dialect);
    await launcher.run(job("big", { steps: [rejecting("many", 12_000)] }));
    for (const day of range(1, 5)) await launcher.run(post, { day });
    const { start, json, path } = testProject({}, { BATCHWRIGHT_DB: url });
    const command = "purge --older-than 0s --archive old";
    const first = start(command);
    await expect
      .poll(async () => (await column("select count(*) from batch_reject"))[0], { interval: 1 })
      .toBeLessThan(12_000);
    await first.end("SIGKILL");
    expect((await failureOf(launcher.run(post, { day: 1 }))).code).toBe("ALREADY_COMPLETE");
    const [left] = await column("select count(*) from batch_job_instance");

    const reports = await Promise.all([json(command), json(command)]);
    expect(reports[0].instances + reports[1].instances).toBe(left);
    expect(await column("select count(*) from batch_reject union select count(*) from batch_job_instance")).toEqual([
      0,
    ]);
    const rejects = archived(path("old")).filter(({ table }) => table === "BATCH_REJECT");
    expect(new Set(rejects.map(({ row }) => row.reject_id)).size).toBe(12_000);
  });

  test("that races with launches lets none run again", async () => {
    const { launcher, repository } = await testBatch(dialect);
    for (const day of range(1, 3)) await launcher.run(post, { day });
    let isPurging = true;
    const codes = new Set<string>();
    const relaunch = async (day: number) => {
      while (isPurging) {
        codes.add((await failureOf(launcher.run(post, { day }))).code);
        await new Promise(setImmediate);
      }
    };
    await Promise.all([
      ...[1, 1, 2, 3].map(relaunch),
      purge(repository, { olderThan: "0s" }).finally(() => (isPurging = false)),
    ]);
    expect([...codes]).toEqual(["ALREADY_COMPLETE"]);
  });
});

test("nothing is deleted if the archive cannot be written", async () => {
  const { launcher, repository, explorer } = await testBatch("sqlite");
  await launcher.run(post);
  const archive = join(scratchDirectory(), "a-file");
  writeFileSync(archive, "");
  await expect(purge(repository, { olderThan: "0s", archive })).rejects.toThrow(/Cannot archive to/);
  expect((await explorer.executions()).items).toHaveLength(1);
});

test("a checkpoint in a business database stays", async () => {
  const { launcher, repository } = await testBatch("sqlite");
  const business = await testDatabase("sqlite");
  await launcher.run(job("j", { steps: [tasklet("work", () => {}, { database: { source: business.url } })] }));
  expect((await purge(repository, { olderThan: "0s" })).instances).toBe(1);
  expect(await business.column("select step_name from batch_target_checkpoint")).toEqual(["work"]);
});

test("a standing policy purges by itself", async () => {
  const { launcher, repository, explorer } = await testBatch("sqlite");
  await launcher.run(post);
  const supervisor = await supervise(repository, localRunner(launcher, post), {
    log() {},
    retention: { olderThan: "0s" },
  });
  await expect.poll(async () => (await explorer.executions()).items).toEqual([]);
  await supervisor.stop();
});

test("the command previews, purges, and leaves the exit codes as they were", { tags: "slow" }, async () => {
  const { cli } = testProject({ "job.js": taskletFile(`if (scope.params.fails) throw new Error("no");`) });
  await cli("run job.js");
  await cli("run job.js fails=1");
  await cli("abandon 2");
  expect(await cli("purge --older-than 90")).toMatchObject({ code: 2, stderr: expect.stringMatching(/with its unit/) });
  expect((await cli("purge --older-than 0s --preview")).stdout).toMatch(/one +2 +2\n\nWould purge 2 instances/);
  expect((await cli("purge --older-than 0s")).stdout).toMatch(/Purged 2 instances/);
  const codes = [await cli("run job.js"), await cli("run job.js --ok-if-complete"), await cli("run job.js fails=1")];
  expect(codes.map(({ code }) => code)).toEqual([3, 0, 6]);
});

test("a new file under a purged instance's name is not passed over as done", async () => {
  const reading = jobFile(`export default job("j", { steps: [step("s").read(csvReader("in.csv")).write(() => {})] });`);
  const { cli, write } = testProject({ "job.js": reading, "in.csv": "n\n1\n" });
  await cli("run job.js");
  await cli("purge --older-than 0s");
  write("in.csv", "n\n2\n");
  expect(await cli("run job.js --ok-if-complete")).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/cannot be checked/),
  });
});
