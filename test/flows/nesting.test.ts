import {
  decider,
  end,
  fail,
  flow,
  iterableReader,
  job,
  jobStep,
  lateBound,
  proceed,
  split,
  step,
  stop,
  tasklet,
} from "batchwright";
import { expect, test } from "vitest";
import { z } from "zod";
import { failureOf, insertItems, numbers, range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { loads, testFlows } from "./play.ts";

/** The calls of parallel branches come in no fixed order. */
const sorted = (played: string) =>
  played.replace(/: (.*)/, (_, calls: string) => `: ${calls.split(" ").sort().join(" ")}`);

/** A tasklet that ends only once all those with the same `present` have begun. */
const meets = (name: string, present: Set<string>, then: Parameters<typeof tasklet>[1] = () => {}) =>
  tasklet(name, async (scope) => {
    present.add(name);
    await expect.poll(() => present.size).toBe(2);
    return then(scope);
  });

onEachDatabase("a split", (dialect) => {
  test("lets its other branches finish when one fails, and a restart runs only what is left", async () => {
    const { does, play, items } = await testFlows(dialect);
    const both = split("s", [
      [does("a"), loads("load", { failsOn: [3] }), does("b")],
      [does("x"), does("y")],
    ]);

    expect(sorted(await play([both, does("z")]))).toBe("FAILED: a x y");
    expect(await play([both, does("z")])).toBe("COMPLETED: b z");
    expect(await items()).toEqual([1, 2, 3, 4]);
  });

  test("runs its branches at the same time, and keeps what each puts in jobContext", async () => {
    const { launcher } = await testFlows(dialect);
    const present = new Set<string>();
    const steps = [
      tasklet("before", ({ jobContext }) => ["kept", "dropped"].forEach((key) => jobContext.set(key, 0))),
      split("s", [
        [meets("a", present, ({ jobContext }) => jobContext.set("kept", 1))],
        [meets("b", present, ({ jobContext }) => (jobContext.set("b", 2), jobContext.delete("dropped")))],
      ]),
    ];

    const { context } = await launcher.run(job("j", { steps }));

    expect(Object.fromEntries(context)).toEqual({ kept: 1, b: 2 });
  });

  test("commits the chunks of several steps side by side", async () => {
    const { launcher, column } = await testFlows(dialect);
    const branches = range(1, 12).map((n) => [
      step(`load ${n}`, { chunkSize: 5 }).read(numbers(20)).write(insertItems),
    ]);

    await launcher.run(job("j", { steps: [split("s", branches)] }));

    expect(await column("select count(*) from items group by n")).toEqual(Array(20).fill(12));
  });

  test("records why each of its branches failed", async () => {
    const { does, launcher } = await testFlows(dialect);
    const refusing = (name: string) => [does(name, ["BAD"], { on: { BAD: [fail()] } })];
    const spent = [does("spent", ["!"], { startLimit: 1 })];
    const failing = job("j", { steps: [split("s", [[does("a", ["!", "!"])], refusing("b"), refusing("c"), spent])] });
    const reasons = async () =>
      (await failureOf(launcher.run(failing))).execution.failures.map(({ message }) => message).sort();

    expect(await reasons()).toEqual([
      expect.stringContaining('"b" exited with BAD'),
      expect.stringContaining('"c" exited with BAD'),
      "a fails.",
      "spent fails.",
    ]);
    expect(await reasons()).toEqual([expect.stringContaining("startLimit"), "a fails."]);
  });

  test("has branches of its own, and a restart after FAILED resumes inside it", async () => {
    const { does, play } = await testFlows(dialect);
    const on = { FAILED: [does("clean")], ODD: [does("odd")] };
    const steps = [split("s", [[does("a", ["!"])], [does("b", ["ODD"])]], { on })];

    expect([sorted(await play(steps)), await play(steps)]).toEqual(["FAILED: a! b clean", "COMPLETED: a odd"]);
  });

  test("takes no FAILED branch while another of its branches has only stopped", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      split("s", [[does("a", ["!", "!"])], [stop(), does("b")]], { on: { FAILED: [proceed()] } }),
      does("z"),
    ];

    expect([await play(steps), sorted(await play(steps))]).toEqual(["STOPPED: a!", "COMPLETED: a! b z"]);
  });

  test("stops once for each stop in its branches", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      split("s", [
        [stop(), does("a")],
        [does("x"), stop(), does("y")],
      ]),
      split("t", [[stop(), does("z")]]),
    ];

    expect([await play(steps), sorted(await play(steps)), await play(steps)]).toEqual([
      "STOPPED: x",
      "STOPPED: a y",
      "COMPLETED: z",
    ]);
  });

  test("does not let a stop at the head of one branch stand for that of another", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      split("s", [
        [stop(), does("a")],
        [stop(), does("b")],
      ]),
    ];

    expect([await play(steps), sorted(await play(steps))]).toEqual(["STOPPED:", "COMPLETED: a b"]);
  });
});

onEachDatabase("a flow", (dialect) => {
  test("is resumed inside, and its end ends only itself", async () => {
    const { does, play } = await testFlows(dialect);
    const inner = [does("a"), does("b", ["!", "EMPTY"], { on: { EMPTY: [end("IDLE")] } }), does("c")];
    const steps = [flow("f", inner, { on: { IDLE: [does("idle")] } }), does("d", ["!"])];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "FAILED: a b!",
      "FAILED: b idle d!",
      "COMPLETED: d",
    ]);
  });

  test("can stop the job, and clean up inside and out", async () => {
    const { does, play } = await testFlows(dialect);
    const inner = [does("a"), stop(), does("b", ["!"], { on: { FAILED: [does("inner")] } })];
    const steps = [flow("f", inner, { on: { FAILED: [does("outer")] } })];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "STOPPED: a",
      "FAILED: b! inner outer",
      "COMPLETED: b",
    ]);
  });

  test("whose code failed the job asks again only the step that gave the code", async () => {
    const { does, play, items } = await testFlows(dialect);
    const steps = [flow("f", [does("prepare"), loads("load"), does("check", ["BAD"])], { on: { BAD: [fail()] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: prepare check", "COMPLETED: check"]);
    expect(await items()).toEqual([1, 2, 3, 4]);
  });

  test("that may start again runs all its steps again", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [flow("f", [does("a"), does("b")], { allowStartIfComplete: true }), does("c", ["!"])];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a b c!", "COMPLETED: a b c"]);
  });

  test("can be shared between jobs", async () => {
    const { launcher, items } = await testFlows(dialect);
    const shared = flow("f", [loads("load")]);

    await Promise.all(["a", "b"].map((name) => launcher.run(job(name, { steps: [shared] }))));

    expect(await items()).toEqual([1, 1, 2, 2, 3, 3, 4, 4]);
  });

  test("that fails at its timeout takes its FAILED branch", async () => {
    const { does, play } = await testFlows(dialect);
    const stuck = tasklet("stuck", () => new Promise(() => {}));

    expect(await play([flow("f", [stuck], { timeout: "100ms", on: { FAILED: [does("a"), proceed()] } })])).toBe(
      "COMPLETED: a",
    );
  });
});

onEachDatabase("a nested job", (dialect) => {
  test("is one instance of its own, resumed after a stop or a failure", async () => {
    const { does, play, explorer, items } = await testFlows(dialect);
    const inner = job("inner", { steps: [does("a"), stop(), loads("load", { failsOn: [3] }), does("b", ["ODD"])] });
    const steps = [jobStep("n", inner, { on: { ODD: [does("odd")] } })];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "STOPPED: a",
      "FAILED:",
      "COMPLETED: b odd",
    ]);
    expect(await items()).toEqual([1, 2, 3, 4]);
    expect((await explorer.instances({ job: "inner" })).items).toHaveLength(1);
  });

  test("inherits the parameters that it declares, or is given others", async () => {
    const { launcher } = await testFlows(dialect);
    const seen: unknown[] = [];
    const inner = job("inner", {
      params: z.strictObject({ day: z.string() }),
      steps: ({ day }) => [tasklet("note", () => seen.push(day))],
    });
    const steps = [
      tasklet("choose", ({ jobContext }) => jobContext.set("day", "wed")),
      jobStep("inherits", inner),
      jobStep("fixed", inner, { params: { day: "tue" } }),
      jobStep("computed", inner, { params: ({ jobContext }) => ({ day: jobContext.get("day") }) }),
    ];

    await launcher.run(job("j", { steps }), { day: "mon", other: 1 });

    expect(seen).toEqual(["mon", "tue", "wed"]);
  });

  test("runs again for each instance of the outer job, and again if it may start again", async () => {
    const { does, play, launcher } = await testFlows(dialect);
    const nested = jobStep("n", job("inner", { steps: [does("a")] }), { params: {}, allowStartIfComplete: true });
    const steps = [nested, does("b", ["!"])];

    await launcher.run(job("other", { steps: [nested] }));

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a a b!", "COMPLETED: a b"]);
  });

  test("does not repeat its work when its parameters come out differently on a restart", async () => {
    const { play, items } = await testFlows(dialect);
    let clock = 0;
    const inner = job("inner", { steps: [loads("load", { failsOn: [3] })] });
    const steps = [jobStep("n", inner, { params: () => ({ time: clock++ }) })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED:", "COMPLETED:"]);
    expect(await items()).toEqual([1, 2, 3, 4]);
  });

  test("is stopped with the outer job", async () => {
    const { launcher, operator, items } = await testFlows(dialect);
    const stopping = { listeners: [{ afterChunk: () => running.stop() }] };
    const outer = (options = {}) =>
      job("j", { steps: [jobStep("n", job("inner", { steps: [loads("load", {}, options)] }))] });

    const running = await operator.start(outer(stopping));

    expect([(await failureOf(running.completion)).execution.status, await items()]).toEqual(["STOPPED", [1, 2]]);
    await launcher.run(outer());
    expect(await items()).toEqual([1, 2, 3, 4]);
  });
});

onEachDatabase("jobContext", (dialect) => {
  test("carries values, with their types, to later steps and deciders across a restart", async () => {
    const { does, play, items } = await testFlows(dialect);
    const steps = [
      tasklet("plan", ({ jobContext }) => jobContext.set("plan", new Map([[7n, new Date(8)]]))),
      does("a", ["!"]),
      decider("d", ({ jobContext }) => (jobContext.has("plan") ? "COMPLETED" : "LOST"), { on: {} }),
      step("load")
        .read(lateBound(({ jobContext }) => iterableReader(() => jobContext.get<Map<bigint, Date>>("plan") ?? [])))
        .flatMap(([key, date]) => [Number(key + 0n), date.getTime()])
        .write(insertItems),
    ];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a!", "COMPLETED: a"]);
    expect(await items()).toEqual([7, 8]);
  });

  test("keeps a running total exact when its step fails beside another that writes to it", async () => {
    const { launcher } = await testFlows(dialect);
    const summing = (name: string, failsAt: number) =>
      step(name, { chunkSize: 3 })
        .read(numbers(10))
        .process((n, { jobContext }) => {
          jobContext.set(name, (jobContext.get<number>(name) ?? 0) + n);
          return n === failsAt ? JSON.parse("{") : n;
        })
        .write(() => {});
    const sums = (a: number, b: number) => job("j", { steps: [split("s", [[summing("a", a)], [summing("b", b)]])] });

    const { execution } = await failureOf(launcher.run(sums(5, 8)));
    const { context } = await launcher.run(sums(0, 0));

    expect([execution.context, context].map((each) => Object.fromEntries(each))).toEqual([
      { a: 6, b: 21 },
      { a: 55, b: 55 },
    ]);
  });
});
