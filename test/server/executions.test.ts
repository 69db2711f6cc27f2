import { setTimeout as sleep } from "node:timers/promises";
import { decider, end, fail, flow, goTo, job, jobStep, partitioned, split, step, stop, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import type { Api } from "batchwright/server";
import { parse } from "csv-parse/sync";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { failureOf, insertItems, numbers, range } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory } from "../support/databases.ts";
import { testHandler } from "./support.ts";

const idle = (name: string, options = {}) => tasklet(name, () => {}, options);

const simple = (name: string) =>
  job(name, {
    steps: ({ fails }) => [
      tasklet("work", () => {
        if (fails) throw new Error("It broke.");
      }),
    ],
  });

function gate() {
  let open = () => {};
  return { opened: new Promise<void>((resolve) => (open = resolve)), open };
}

function csvFile(text: string) {
  const path = join(scratchDirectory(), "in.csv");
  writeFileSync(path, text);
  return path;
}

onEachDatabase("The API", (dialect) => {
  test("finds executions by job, status, instance, date and parameter, a page at a time", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    const long = "x".repeat(3000);
    for (const n of range(1, 12)) {
      const params = { n, region: n % 3 ? "north" : "süd = south", fails: n % 4 === 0, note: long + (n % 6) };
      await launcher.run(simple(n % 2 ? "odd" : "even"), params).catch(() => {});
      await query(
        `update batch_job_execution set create_time = '2024-01-${n + 10} 00:00:00.000' where job_execution_id = ${n}`,
      );
    }

    expect(await api.ids("job=odd")).toEqual([11, 9, 7, 5, 3, 1]);
    expect(await api.ids("job=Odd")).toEqual([]);
    expect(await api.ids("status=failed,STOPPED")).toEqual([12, 8, 4]);
    expect(await api.ids("instance=5&job=")).toEqual([5]);
    expect(await api.ids("from=2024-01-13&to=2024-01-16")).toEqual([5, 4, 3]);
    expect(await api.ids("from=2024-01-21T01:00%2B01:00")).toEqual([12, 11]);
    expect(await api.ids("from=2025-01-01")).toEqual([]);
    expect(await api.ids("to=2020-01-01")).toEqual([]);
    expect(await api.ids("parameter=region=süd = south")).toEqual([12, 9, 6, 3]);
    expect(await api.ids("parameter=n=7&parameter=region=north")).toEqual([7]);
    expect(await api.ids(`parameter=note=${long}1&limit=1&cursor=7`)).toEqual([1]);
    expect(await api.ids("parameter=n=' or 1=1 --")).toEqual([]);
    expect(await api.ids("job=even&status=COMPLETED&parameter=region=north&limit=1&cursor=10")).toEqual([2]);
    expect(await api.ids("job=odd&status=FAILED&limit=1")).toEqual([]);

    const first = await api.get("/api/executions?job=even&limit=3");
    const second = await api.get(`/api/executions?job=even&limit=3&cursor=${first.next}`);
    expect([first, second]).toMatchObject([
      { items: [{ id: 12 }, { id: 10 }, { id: 8 }], next: 8 },
      { items: [{ id: 6 }, { id: 4 }, { id: 2 }], next: null },
    ]);
  });

  test("stores a flow once, however many executions share it", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    for (const n of range(1, 6)) await launcher.run(simple(n % 2 ? "odd" : "even"), { n });
    expect(await api.ids("job=odd")).toEqual([5, 3, 1]);
    expect(await api.get("/api/executions/1")).toMatchObject({ flow: expect.anything(), steps: [{ name: "work" }] });
    expect(await query("select * from batch_flow")).toHaveLength(1);
  });

  test("puts on the overview only the failures that nobody has dealt with", async () => {
    const { launcher, api } = await testHandler(dialect);
    for (const n of [1, 2, 3, 1]) await failureOf(launcher.run(simple("load"), { n, fails: true }));
    await launcher.run(simple("audit"));
    expect(await api.post("/api/executions/1/abandon")).toMatchObject({ status: 409 });
    expect((await api.post("/api/executions/2/abandon")).body).toMatchObject({ state: "ABANDONED", actions: [] });

    expect(await api.get("/api/overview")).toMatchObject({
      failures: [{ id: 4, exitMessage: expect.stringContaining("It broke."), actions: ["abandon"] }, { id: 3 }],
      running: [],
      jobs: [
        { name: "audit", registered: false, recent: [{ id: 5, state: "COMPLETED" }] },
        { name: "load", recent: [{ id: 4 }, { id: 3 }, { id: 2 }, { id: 1 }] },
      ],
    });
  });

  test("shows a running step's progress, rate and time left, and keeps its samples", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    const halfway = gate();
    const load = step("load", { chunkSize: 100, locks: { exclusive: ["ledger"] } })
      .read(csvReader(csvFile(`n\n${range(1000, 1999).join("\n")}\n`)))
      .write(([first]) => (first?.n === "1500" ? halfway.opened : sleep(30)));
    const { completion } = await launcher.start(job("slow", { steps: [load] }));

    const half = { step: "load", read: 500, fraction: expect.closeTo(0.5, 1), timeLeft: expect.any(Number) };
    const { progress, owner, actions } = await api.until(1, { state: "STARTED", progress: [half] });
    expect(progress[0].rate).toBeGreaterThan(0);
    expect(progress[0].rate).toBeLessThan(4000);
    expect({ owner, actions }).toMatchObject({ owner: { pid: process.pid }, actions: ["stop"] });
    expect(await api.get("/api/overview")).toMatchObject({ running: [{ id: 1, progress: [half] }], failures: [] });
    expect(await api.get("/api/locks")).toMatchObject({ items: [{ resource: "ledger", executionId: 1 }] });

    halfway.open();
    await completion;
    const whole = { samples: expect.arrayContaining([expect.objectContaining({ read: 1000, written: 1000 })]) };
    const { steps } = await api.until(1, { owner: null, progress: [], steps: [whole] });
    expect(steps[0].time.write).toBeGreaterThan(250);
    expect(await query("select * from batch_step_sample")).toHaveLength(1);
  });

  test("hides what release 0.1.0 stored under a credential's name", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    const keep = tasklet("keep", ({ jobContext }) => {
      jobContext.set("accessTaken", "MARKER1");
      jobContext.set("keys", [new Map([["refreshTaken", `${"-".repeat(99)}\nMARKER2`]])]);
    });
    await launcher.run(job("kept", { steps: [keep] }));
    await query(
      "update batch_job_execution_context set serialized_context = replace(serialized_context, 'Taken', 'Token')",
    );

    const { text } = await api.call("GET", "/api/executions/1");
    expect(text).toContain("refreshToken");
    expect(text).not.toContain("MARKER");
  });

  test("shows every attempt, values of every type, and an error with its record and causes", async () => {
    const { launcher, api } = await testHandler(dialect);
    const path = csvFile("n\n1\n2\n");
    const remember = tasklet("remember", ({ jobContext, context }) => {
      jobContext.set("total", 2n ** 70n);
      jobContext.set("seen", new Map([["a", { at: new Date(0), big: 1n }]]));
      jobContext.set("next", { page: new URL("https://example.com/p?page=3") });
      jobContext.set("query", new URLSearchParams("page=3&token=abc"));
      context.set("when", new Date(86_400_000));
    });
    const load = step("load")
      .read(csvReader(path))
      .process((row) => {
        if (row.n === "2") throw new Error("outer", { cause: new RangeError("inner") });
        return row;
      })
      .write(() => {});
    const params = { day: new Date("2024-02-29"), id: 2n ** 64n, tags: ["a"] };
    for (const _ of [1, 2]) await failureOf(launcher.run(job("typed", { steps: [remember, load] }), params));

    const first = await api.get("/api/executions/1");
    expect(first).toMatchObject({ isLatest: false, actions: [], earlierSteps: [] });
    expect(first.steps[0].context).toEqual([{ name: "when", type: "Date", text: "1970-01-02T00:00:00.000Z" }]);
    expect(await api.get("/api/executions/2")).toMatchObject({
      parameters: [
        { name: "day", type: "Date", text: "2024-02-29T00:00:00.000Z", identifying: true },
        { name: "id", type: "bigint", text: "18446744073709551616" },
        { name: "tags", type: "Array", text: "[ 'a' ]" },
      ],
      context: expect.arrayContaining([
        { name: "total", type: "bigint", text: "1180591620717411303424" },
        { name: "seen", type: "Map", text: "Map(1) { 'a' => { at: 1970-01-01T00:00:00.000Z, big: 1n } }" },
        { name: "next", type: "Object", text: expect.stringContaining("https://example.com/p?page=3") },
        { name: "query", type: "URLSearchParams", text: "URLSearchParams { 'page' => '3', 'token' => '***' }" },
      ]),
      attempts: [{ id: 2 }, { id: 1 }],
      steps: [{ name: "load", state: "FAILED" }],
      earlierSteps: [{ name: "remember", state: "COMPLETED", executionId: 1 }, { name: "load" }],
      failures: [
        {
          message: "outer",
          phase: "process",
          source: path,
          line: 3,
          causes: [{ name: "RangeError", message: "inner" }],
        },
      ],
    });
  });

  test("counts a step's partitions, and lists them apart from the steps", async () => {
    const { launcher, explorer, api } = await testHandler(dialect);
    const by = () => Object.fromEntries(range(1, 5).map((n) => [`p${n}`, { n }]));
    const each = ({ n }: { n: number }) => step("part").read(numbers(n)).write(insertItems);
    await launcher.run(job("parts", { steps: [partitioned("all", { by, step: each })] }));

    const steps = [{ name: "all", counts: { read: 15 }, partitions: { COMPLETED: 5 } }];
    expect(await api.get("/api/executions/1")).toMatchObject({ steps });
    expect(await api.get("/api/executions/1/partitions?limit=2&cursor=2&step=all")).toMatchObject({
      items: [{ name: "p3", values: "{ n: 3 }", totals: { read: 3 }, run: { state: "COMPLETED" } }, { name: "p4" }],
      next: 4,
    });
    expect(await explorer.partitions(1)).toHaveLength(5);
    expect(await api.get("/api/executions/1/partitions?status=FAILED")).toEqual({ items: [], next: null });
  });

  test("draws a flow without its job, with its decisions and the job inside it", async () => {
    const { launcher, api } = await testHandler(dialect);
    const steps = [
      idle("fetch", { on: { FAILED: [idle("clean"), fail("NO_FILE")] } }),
      decider("big/small", () => "BIG", {
        on: { BIG: [], AGAIN: [goTo("fetch")], WAIT: [stop()], NONE: [end("EMPTY")] },
      }),
      split("both", [[idle("left")], [flow("inner", [idle("right")])]]),
      jobStep("child", simple("nested")),
    ];
    await launcher.run(job("drawn", { steps }));

    const { flow: drawn, decisions, steps: ran } = await api.get("/api/executions/1");
    const label = (id: string) =>
      drawn.nodes.flatMap((node: Api.FlowNode) => (node.id === id ? [node.name || node.kind] : []));
    expect(
      drawn.edges.map(({ from, to, on }: Api.FlowEdge) => `${label(from)} ${on ?? ""}> ${label(to)}`).sort(),
    ).toEqual([
      "big/small > both",
      "big/small AGAIN> fetch",
      "big/small BIG> both",
      "big/small NONE> EMPTY",
      "big/small WAIT> stop",
      "both > child",
      "both > inner",
      "both > left",
      "child > end",
      "clean > NO_FILE",
      "fetch > big/small",
      "fetch FAILED> clean",
      "inner > right",
      "start > fetch",
      "stop > both",
    ]);
    expect(label(drawn.nodes.find(({ name }: Api.FlowNode) => name === "right").parent)).toEqual(["inner"]);
    expect(decisions).toEqual({ "big/small": "BIG" });
    expect(ran.at(-1)).toMatchObject({ name: "child", nestedExecutionId: 2 });
  });

  test("does not show as running an execution whose owner is silent or gone", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    for (const n of [1, 2]) await launcher.run(simple("lost"), { n });
    await query("update batch_job_execution set status = 'STARTED', end_time = null");
    await query("update batch_step_execution set status = 'STARTED', end_time = null");
    await query(
      "insert into batch_lease values (2, 2, 'token', 'elsewhere', 7, '', '', 30000, 1, '2020-01-01 00:00:00')",
    );

    expect(await api.get("/api/overview")).toMatchObject({
      running: [],
      failures: [
        {
          id: 2,
          status: "STARTED",
          state: "SILENT",
          owner: { host: "elsewhere", lastSeen: "2020-01-01T00:00:00.000Z" },
        },
        { id: 1, status: "STARTED", state: "CRASHED", owner: null },
      ],
    });
    expect(await api.get("/api/executions/2")).toMatchObject({
      steps: [{ state: "SILENT", progress: { rate: null } }],
    });
    expect(await api.ids("state=STARTING,STARTED,STOPPING")).toEqual([]);
    expect(await api.ids("state=FAILED,CRASHED&limit=1")).toEqual([1]);
    expect(await api.ids("state=CRASHED,SILENT")).toEqual([2, 1]);
  });
});

test("rejects come with their line and text, and as a download in which no cell is a formula", async () => {
  const { launcher, api } = await testHandler("sqlite");
  const lines = ["=1+1", "@SUM(A1)", "ä;-5;=cmd|x", ...range(1, 1200).map((n) => `bad ${n}`)];
  const reader = csvReader(csvFile(`n\n1\n${lines.join("\n")}\n`), { fields: { n: field.integer() } });
  await launcher.run(
    job("dirty", {
      steps: [
        step("load", { skip: { limit: 2000 } })
          .read(reader)
          .write(() => {}),
      ],
    }),
  );

  expect(await api.get("/api/executions/1")).toMatchObject({ rejects: 1203 });
  expect(await api.get("/api/executions/1/rejects?limit=1&cursor=1")).toMatchObject({
    items: [{ step: "load", phase: "read", line: 4, raw: "@SUM(A1)", item: null }],
    next: 2,
  });
  expect(await api.get("/api/executions/1/rejects?step=other")).toEqual({
    mayReplay: false,
    originalId: null,
    items: [],
    next: null,
    previous: null,
    offset: 0,
    total: 0,
  });
  const rows = parse<{ raw: string }>(await api.get("/api/executions/1/rejects.csv"), { columns: true });
  expect(rows.map(({ raw }) => raw)).toEqual(["'=1+1", "'@SUM(A1)", "ä;-5;'=cmd|x", ...lines.slice(3)]);
});

test.each([
  ["/api/executions?stauts=FAILED", 400, 'no query parameter "stauts"'],
  ["/api/executions?status=BROKEN", 400, "FAILED"],
  ["/api/executions?limit=1001", 400, "1 to 1000"],
  ["/api/executions?from=2024-02-30", 400, "a day"],
  ["/api/executions?from=0000-01-01", 400, "a day"],
  ["/api/executions?parameter=day", 400, "name=value"],
  ["/api/executions?job=a&job=b", 400, "2 times"],
  ["/api/executions?job=%00", 400, '"job" takes'],
  ["/api/executions/9", 404, "no execution 9"],
  ["/api/executions/9/rejects.csv", 404, "no execution 9"],
  ["/api/executions/99999999999999999999", 404, "whole number"],
])("%s is refused with the reason", async (target, status, reason) => {
  const { api } = await testHandler("sqlite");
  expect(await api.call("GET", target)).toMatchObject({
    status,
    body: { error: { message: expect.stringContaining(reason) } },
  });
});

onEachDatabase("The overview", (dialect) => {
  test("finds a failure behind thousands that were resumed, until it is dealt with", async () => {
    const { launcher, api, query } = await testHandler(dialect);
    for (const n of [1, 2]) await failureOf(launcher.run(simple("load"), { n, fails: true }));
    for (const n of range(3, 22)) await launcher.run(simple("load"), { n });
    const attempts = range(100, 2400).map((id) => `(${id}, 0, 2, '2030-01-01 00:00:00', 'FAILED')`);
    await query(`insert into BATCH_JOB_EXECUTION (job_execution_id, version, job_instance_id, create_time, status)
      values ${attempts.join(", ")}`);

    const shown = async () => (await api.get("/api/overview")).failures.map(({ id }: { id: number }) => id);
    for (const _ of [1, 2]) expect(await shown()).toEqual([2400, 1]);
    await api.post("/api/executions/1/abandon");
    expect(await shown()).toEqual([2400]);
  });
});

test("a job that keeps failing does not crowd another off the overview, which says that there are more", async () => {
  const { launcher, api } = await testHandler("sqlite");
  await failureOf(launcher.run(simple("nightly"), { fails: true }));
  for (const n of range(1, 20)) await failureOf(launcher.run(simple("poll"), { n, fails: true }));

  const { failures, hasMoreFailures } = await api.get("/api/overview");
  expect(failures.map(({ id }: { id: number }) => id)).toEqual([21, 1, ...range(3, 20).reverse()]);
  expect(hasMoreFailures).toBe(true);
  await api.post("/api/executions/5/abandon");
  expect(await api.get("/api/overview")).toMatchObject({ failures: { length: 20 }, hasMoreFailures: false });
});
