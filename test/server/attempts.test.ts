import { decider, fail, flow, goTo, job, jobStep, partitioned, split, step, stop, tasklet } from "batchwright";
import type { Api } from "batchwright/server";
import { expect, test } from "vitest";
import { failureOf, numbers } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { testHandler } from "./support.ts";

/** Steps that fail for as long as their names are in `broken`. */
function breakable(...names: string[]) {
  const broken = new Set(names);
  const check = (name: string) => {
    if (broken.has(name)) throw new Error("It is down.");
  };
  return {
    broken,
    task: (name: string, options = {}) => tasklet(name, () => check(name), options),
    load: (name: string, options = {}) =>
      step(name, options)
        .read(numbers(3))
        .process((n) => (n === 2 && check(name), n))
        .write(() => {}),
  };
}

/** The state of each node that is lit, and each edge that is, by names. */
function lit({ flow: drawn, way }: Api.ExecutionDetail) {
  const label = (id = "") => drawn?.nodes.flatMap((node) => (node.id === id ? [node.name || node.kind] : [])).join();
  return {
    nodes: Object.fromEntries(way.nodes.map(({ id, state }) => [label(id), state])),
    edges: way.edges.map((index) => `${label(drawn?.edges[index]?.from)}>${label(drawn?.edges[index]?.to)}`).sort(),
  };
}

onEachDatabase("An attempt", (dialect) => {
  test("lights only the way that it took, whatever the attempts before and after it did", async () => {
    const { launcher, api } = await testHandler(dialect);
    const { broken, task } = breakable("load");
    const steps = [
      task("load", { on: { FAILED: [task("alert"), fail()] } }),
      decider("approved?", () => "WAIT", { on: { WAIT: [stop()] } }),
      task("post"),
    ];
    const guarded = job("guarded", { steps });
    await failureOf(launcher.run(guarded));
    broken.clear();
    await failureOf(launcher.run(guarded));
    await launcher.run(guarded);

    const shown = async (id: number) => lit(await api.get(`/api/executions/${id}`));
    expect(await shown(1)).toEqual({
      nodes: { load: "FAILED", alert: "COMPLETED", fail: "FAILED" },
      edges: ["alert>fail", "load>alert", "start>load"],
    });
    expect(await shown(2)).toEqual({
      nodes: { load: "COMPLETED", "approved?": "COMPLETED", stop: "STOPPED" },
      edges: ["approved?>stop", "load>approved?", "start>load"],
    });
    expect(await shown(3)).toEqual({
      nodes: { load: "COMPLETED", "approved?": "COMPLETED", post: "COMPLETED", end: "COMPLETED" },
      edges: ["approved?>stop", "load>approved?", "post>end", "start>load", "stop>post"],
    });
  });

  test("of a nested job is one entry with the job around it, and goes only with that", async () => {
    const { launcher, operator, api } = await testHandler(dialect);
    const inner = job("ledger", { steps: [breakable("load").load("load")] });
    const outer = job("nightly", { steps: [jobStep("books", inner)] });
    for (const _ of [1, 2]) await failureOf(launcher.run(outer));

    expect((await api.get("/api/overview")).failures).toMatchObject([{ id: 3, job: "nightly" }]);
    for (const id of [1, 3]) {
      expect(await api.get(`/api/executions/${id}`)).toMatchObject({
        steps: [{ nestedJob: "ledger", nestedExecutionId: id + 1 }],
        mainFailures: [{ job: "ledger", executionId: id + 1, step: "load", item: "2" }],
      });
      const around = { job: "nightly", step: "books", executionId: id };
      expect(await api.get(`/api/executions/${id + 1}`)).toMatchObject({ outer: around, actions: [] });
    }
    const refusal = (text: string) => ({ status: 409, body: { error: { message: expect.stringContaining(text) } } });
    expect(await api.post("/api/executions/4/abandon")).toMatchObject(refusal("execution 3 is the one to"));
    expect(await api.post("/api/executions/4/restart")).toMatchObject(refusal("execution 3 is the one to"));

    await api.post("/api/executions/3/abandon");
    expect((await api.get("/api/overview")).failures).toEqual([]);
    expect(await api.post("/api/executions/4/restart")).toMatchObject(refusal("has been abandoned"));
    await expect(operator.restart(inner, 4)).rejects.toThrow("has been abandoned");
  });

  test("pages through its partitions by state, across steps, with those that never began", async () => {
    const { launcher, api } = await testHandler(dialect);
    const parts = (name: string, failing: number) =>
      partitioned(name, {
        onFailure: "stop",
        by: () => ({ a: 1, b: 2, c: 3, d: 4, e: 5 }),
        step: (n) => tasklet(name, () => (n === failing ? Promise.reject(new Error("No.")) : undefined)),
      });
    await failureOf(launcher.run(job("paged", { steps: [parts("first", 0), parts("second", 3)] })));
    const page = async (search: string) => {
      const { items, next }: Api.Page<Api.Partition> = await api.get(`/api/executions/1/partitions?${search}`);
      return [...items.map(({ step, name, state }) => `${step} ${name} ${state}`), next];
    };
    expect((await api.get("/api/executions/1")).steps[1].partitions).toEqual({ COMPLETED: 2, FAILED: 1, PENDING: 2 });
    expect(await page("limit=2&cursor=4")).toEqual(["first e COMPLETED", "second a COMPLETED", 6]);
    expect(await page("state=FAILED,PENDING&limit=2")).toEqual(["second c FAILED", "second d PENDING", 2]);
    expect(await page("state=FAILED,PENDING&cursor=2")).toEqual(["second e PENDING", null]);
    expect(await page("step=second&status=COMPLETED&cursor=1")).toEqual(["second b COMPLETED", null]);
    expect(await page("state=STOPPED")).toEqual([null]);
  });

  test("that waits for a lock says which, and who holds it", async () => {
    const { launcher, api } = await testHandler(dialect);
    let release = () => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    const wait = step("wait")
      .read(numbers(1))
      .process((n) => released.then(() => n))
      .write(() => {});
    const locking = job("locking", { locks: { exclusive: ["vault"] }, steps: [wait] });
    const first = await launcher.start(locking, { n: 1 });
    await api.until(1, { steps: [{ name: "wait" }], waitsFor: [] });
    const second = await launcher.start(locking, { n: 2 });
    await api.until(2, {
      waitsFor: [{ resource: "vault", step: null, holders: [{ job: "locking", executionId: 1 }] }],
    });
    release();
    await Promise.all([first.completion, second.completion]);
    expect(await api.get("/api/executions/2")).toMatchObject({ waitsFor: [] });
  });
});

test("a step's cause comes before that of its alert, also when only the alert has run again", async () => {
  const { launcher, api } = await testHandler("sqlite");
  const { task, load } = breakable("optional", "load", "alert");
  const steps = [
    task("optional", { on: { FAILED: [task("note"), goTo("main")] } }),
    flow("main", [load("load")], { on: { FAILED: [task("alert"), fail()] } }),
  ];
  for (const id of [1, 2]) {
    await failureOf(launcher.run(job("alerting", { steps })));
    expect((await api.get(`/api/executions/${id}`)).mainFailures).toMatchObject([
      { step: "load", item: "2", executionId: 1 },
      { step: "alert", executionId: id },
    ]);
  }
});

test("a failure that a branch has dealt with is not the cause of a later one", async () => {
  const { launcher, api } = await testHandler("sqlite");
  const { task } = breakable("optional", "right");
  const steps = [
    task("optional", { on: { FAILED: [task("note"), goTo("both")] } }),
    split("both", [[task("left")], [task("right")]]),
  ];
  await failureOf(launcher.run(job("later", { steps })));
  const execution = await api.get("/api/executions/1");
  expect(execution.mainFailures).toMatchObject([{ step: "right" }]);
  expect(lit(execution).nodes).toMatchObject({ both: "FAILED", left: "COMPLETED", note: "COMPLETED" });
});

test("each round of a loop has its own partitions and its own nested job", async () => {
  const { launcher, api } = await testHandler("sqlite");
  let round = 1;
  const steps = [
    partitioned("parts", {
      by: () => (round === 1 ? { a: 1 } : { a: 2, b: 3 }),
      step: (count) =>
        step("part")
          .read(numbers(count))
          .write(() => {}),
    }),
    jobStep("child", job("inner", { steps: [tasklet("only", () => {})] }), { allowStartIfComplete: true }),
    decider("again?", () => (round++ < 2 ? "YES" : "NO"), { on: { YES: [goTo("parts")], NO: [] } }),
  ];
  await launcher.run(job("rounds", { steps }));
  const execution = await api.get("/api/executions/1");
  expect(execution.steps).toMatchObject([
    { counts: { read: 1 }, partitions: { COMPLETED: 1 } },
    { nestedExecutionId: 2 },
    { counts: { read: 5 }, partitions: { COMPLETED: 2 } },
    { nestedExecutionId: 3 },
  ]);
  expect(lit(execution).edges).toEqual(expect.arrayContaining(["again?>parts", "again?>end"]));
});

test("an attempt that failed before it had a plan never gets a later one's", async () => {
  const { launcher, api } = await testHandler("sqlite");
  let plans = 0;
  const by = () => (plans++ === 0 ? Promise.reject(new Error("No plan.")) : { a: 1 });
  const planned = job("planned", { steps: [partitioned("parts", { by, step: () => tasklet("part", () => {}) })] });
  await failureOf(launcher.run(planned));
  await launcher.run(planned);
  expect((await api.get("/api/executions/1")).steps).toMatchObject([{ partitions: null }]);
  expect((await api.get("/api/executions/1/partitions")).items).toEqual([]);
});
