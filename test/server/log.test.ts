import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { job, step, tasklet } from "batchwright";
import { csvReader } from "batchwright/files";
import { purge } from "batchwright/operations";
import { createHandler, type Api } from "batchwright/server";
import { expect, onTestFinished, test, vi } from "vitest";
import { jobFile } from "../cli/job-files.ts";
import { failureOf, insertItems, numbers, range } from "../support/batch.ts";
import { describePostgres, onEachDatabase, scratchDirectory, SERVER_URLS } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { describeWith } from "../support/servers.ts";
import { testCluster } from "../workers/cluster.ts";
import { client, testHandler } from "./support.ts";

type Client = Awaited<ReturnType<typeof client>>;

async function linesOf(api: Client, id = 1) {
  const { items }: Api.ExecutionLog = await api.get(`/api/executions/${id}/log`);
  return items.map(({ level, step, message }) => `${level} ${step ?? "-"} ${message}`);
}

const chatty = job("chatty", {
  steps: [
    step("load", { chunkSize: 2 })
      .read(numbers(4))
      .write(async (items, scope) => {
        scope.log.info("Writing.");
        await insertItems(items, scope);
      }),
  ],
});

onEachDatabase("An execution's log", (dialect) => {
  test("can be read while it runs, keeps the last lines of each level, and is purged with it", async () => {
    const { launcher, repository, api, query } = await testHandler(dialect);
    const talk = tasklet("talk", async ({ log }) => {
      log.warn("No rate\0", { currency: "ISK", executionId: 99 });
      log.debug("Not kept.");
      for (const n of range(1, 600)) log.info(`Line ${n}`);
      await expect.poll(() => linesOf(api), { interval: 200 }).toContain("info talk Line 600");
      for (const n of range(601, 1300)) log.info(`Line ${n}`);
      log.error("x".repeat(5000));
    });
    await launcher.run(job("talker", { steps: [talk] }));

    await expect.poll(() => query("select 1 from batch_log_line")).toHaveLength(1003);
    const lines = await linesOf(api);
    expect(lines.filter((line) => line.includes("Line"))).toEqual(range(301, 1300).map((n) => `info talk Line ${n}`));
    expect(lines.filter((line) => !line.includes("Line")).sort()).toEqual([
      `error talk ${"x".repeat(999)}…`,
      'info - Job "talker" ended as COMPLETED.',
      'info - Job "talker" started.',
      "info talk Step ended as COMPLETED.",
      "info talk Step started.",
      'warn talk No rate\uFFFD currency="ISK"',
    ]);
    expect((await api.get("/api/executions/1/log")).isCut).toBe(true);

    await purge(repository, { olderThan: "0s" });
    expect(await query("select 1 from batch_log_line")).toEqual([]);
  });

  test("fails no job if it cannot be stored", async () => {
    const { launcher, query, items, logged } = await testHandler(dialect);
    await query("drop table batch_log_line");
    expect(await launcher.run(chatty)).toMatchObject({ steps: [{ rollbacks: 0 }] });
    expect(await items()).toEqual(range(1, 4));
    expect(logged.filter(({ message }) => message === "Writing.")).toHaveLength(2);
  });
});

describePostgres("An execution's log on PostgreSQL", () => {
  test("holds no launch up while its table is locked, and is stored before the repository closes", async () => {
    const { launcher, repository, query, column } = await testHandler("postgres");
    // The log never gives up, so a launch that waited for it would never return.
    const patience = vi.spyOn(AbortSignal, "timeout").mockImplementation(() => new AbortController().signal);
    onTestFinished(() => patience.mockRestore());
    await query("begin");
    await query("lock table batch_log_line");
    for (const n of [1, 2]) await launcher.run(chatty, { n });
    await Promise.all([repository.close(), query("rollback")]);
    expect(await column("select message from batch_log_line")).toEqual(Array(4).fill("Writing."));
  });

  test("is stored later if its table stays locked for long", async () => {
    const { launcher, api, query } = await testHandler("postgres");
    const patience = vi.spyOn(AbortSignal, "timeout").mockImplementation(() => {
      return AbortSignal.abort(new DOMException("It took too long.", "TimeoutError"));
    });
    await query("begin");
    await query("lock table batch_log_line");
    const execution = await launcher.run(chatty).finally(() => (patience.mockRestore(), query("rollback")));
    expect(execution.status).toBe("COMPLETED");
    await expect
      .poll(async () => (await linesOf(api)).filter((line) => line.endsWith("Writing.")), { interval: 200 })
      .toHaveLength(2);
  });
});

test("a job that logs nothing writes nothing for its log, which still tells of its steps", async () => {
  const { launcher, api, query } = await testHandler("sqlite");
  await launcher.run(
    job("quiet", { steps: [tasklet("empty", () => {}), step("load").read(numbers(3)).write(insertItems)] }),
  );
  expect(await query("select 1 from batch_log_line")).toEqual([]);
  expect(await linesOf(api)).toEqual([
    'info - Job "quiet" started.',
    "info empty Step started.",
    "info empty Step ended as COMPLETED.",
    "info load Step started.",
    "info load Step ended as COMPLETED: 3 read, 3 written, 0 filtered, 0 skipped.",
    'info - Job "quiet" ended as COMPLETED.',
  ]);
});

test("the log names a record's place, and has neither its content nor a secret", async () => {
  vi.stubEnv("LOGGED_KEY", "a-declared-secret");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { launcher, api, query } = await testHandler("sqlite");
  const path = join(scratchDirectory(), "people.csv");
  writeFileSync(path, "name\nMarigold\n");
  const load = step("load", { retry: { attempts: 2, on: () => true } })
    .read(csvReader(path))
    .process((person, { log, params }) => {
      log.info(`Calling https://app:hunter-two@api.example with ${String(params.key)}`, { person });
      log.info("Signing in.", { account: { ...person, password: "hunter-three" } });
      throw new Error(`Nobody is called ${person.name}`);
    })
    .write(() => {});
  await failureOf(launcher.run(job("people", { secrets: { key: "LOGGED_KEY" }, steps: [load] })));

  await expect.poll(() => linesOf(api)).toContain("info load Calling https://app:***@api.example with *** person=…");
  const lines = await linesOf(api);
  expect(lines).toContain("info load Signing in. account=…");
  expect(lines).toContain(`error load ${path}:2: Nobody is called ***`);
  expect(JSON.stringify([lines, await query("select * from batch_log_line")])).not.toMatch(/Marigold|hunter|declared/);
});

test("the log has the lines of a shell's run, from its threads too", async () => {
  const { api, url } = await testHandler("sqlite");
  const text = jobFile(`import { partitioned } from "batchwright";
    const saying = (name, options) => step(name, options)
      .read(iterableReader(() => [1])).process((n, { log }) => (log.info("Here.", { row: { n, password: "pw" } }), n)).write(() => {});
    export default job("threads", { steps: [
      saying("pool", { threads: 1 }),
      partitioned("parts", { by: () => ({ a: 1 }), workers: { threads: 1 }, step: () => saying("part") }),
    ] });`);
  await testProject({ "job.js": text }, { BATCHWRIGHT_DB: url }).cli("run job.js");
  expect((await linesOf(api)).filter((line) => line.includes("Here."))).toEqual([
    "info pool Here. row=…",
    expect.stringMatching(/^info \S*a Here\. row=…$/),
  ]);
});

describeWith(process.env.BATCHWRIGHT_TEST_REDIS, SERVER_URLS.postgres)("An execution's log on remote workers", () => {
  test("has their lines while they work, on partitions and on chunks", async () => {
    const cluster = await testCluster("redis");
    const handler = createHandler({ repository: cluster.repository, token: false });
    const api = await client((path, init) => handler(new Request(`http://localhost${path}`, init)));
    const { pid } = await cluster.worker();
    cluster.allow(0);
    const run = cluster.project.start("run jobs.js --job chunks");
    await run.printed(/started as execution/);
    await expect.poll(() => linesOf(api), { interval: 200 }).toContain(`info double ${pid} waits at 50`);
    cluster.allow(1000);
    await run.ended;

    cluster.allow(0);
    const parts = cluster.project.start("run jobs.js --job parts count=1");
    await parts.printed(/started as execution/);
    await expect
      .poll(async () => (await linesOf(api, 2)).join("\n"), { interval: 200 })
      .toContain(`p1 ${pid} waits at 50`);
    cluster.allow(1000);
    expect(await parts.ended).toMatchObject({ code: 0 });
  });
});
