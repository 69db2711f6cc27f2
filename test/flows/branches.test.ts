import { decider, end, exitCode, fail, flow, goTo, job, jobStep, proceed, split, stop, type Step } from "batchwright";
import { expect, test } from "vitest";
import { failureOf } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { loads, testFlows } from "./play.ts";

const WITH_SKIPS = "COMPLETED WITH SKIPS";

onEachDatabase("a branch", (dialect) => {
  test("rejoins the list, and a restart resumes inside it", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["ODD"], { on: { ODD: [does("b"), does("c", ["!"])], EVEN: [does("x")] } }), does("d")];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a b c!", "COMPLETED: c d"]);
  });

  test.for([
    ["A.B", ["A?B", "A.B", "*"], "A.B"],
    ["AxB", ["A.B", "*"], "*"],
    ["CART", ["C*R*", "CA*", "*"], "CA*"],
    ["CART", ["*", "????"], "????"],
    ["CART", ["*T", "C*"], "*T"],
    ["ÅÄ😀", ["???", "????"], "???"],
  ] as const)("for %s among %j is %s", async ([code, patterns, winner]) => {
    const { does, play } = await testFlows(dialect);
    const on = Object.fromEntries(patterns.map((pattern) => [pattern, [does(pattern)]]));

    expect(await play([does("a", [code], { on })])).toBe(`COMPLETED: a ${winner}`);
  });

  test("that is missing lets COMPLETED go on, and fails the job on any other code", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["ODD"], { on: { EVEN: [end()] } }), does("b")];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a", "COMPLETED: a b"]);
  });

  test("for FAILED cleans up and fails the job, each time the step fails", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a"), does("b", ["!", "!"], { on: { FAILED: [does("clean")], "*": [does("c")] } })];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "FAILED: a b! clean",
      "FAILED: b! clean",
      "COMPLETED: b c",
    ]);
  });

  test("for FAILED that itself failed is finished first, and the job then says why it still fails", async () => {
    const { does, play, launcher } = await testFlows(dialect);
    const steps = [does("a", ["!"], { on: { FAILED: [does("clean", ["!"])] } })];

    expect(await play(steps)).toBe("FAILED: a! clean!");
    expect((await failureOf(launcher.run(job("j", { steps })))).message).toContain('Step "a" exited with FAILED');
    expect(await play(steps)).toBe("COMPLETED: clean a");
  });

  test("for FAILED leaves a chunk step to resume from its checkpoint", async () => {
    const { does, play, items } = await testFlows(dialect);
    const steps = [loads("load", { failsOn: [3] }, { on: { FAILED: [does("clean")] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: clean", "COMPLETED:"]);
    expect(await items()).toEqual([1, 2, 3, 4]);
  });

  test("for FAILED can proceed, and the failed step is then not run again", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["!"], { on: { FAILED: [does("note"), proceed()] } }), does("b", ["!"])];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a! note b!", "COMPLETED: b"]);
  });

  test("can end or fail the job with a code of its own", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["BAD", "EMPTY"], { on: { BAD: [fail("REFUSED")], EMPTY: [end("IDLE")] } }), does("b")];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED (REFUSED): a", "COMPLETED (IDLE): a"]);
  });

  test("that failed the job asks a completed chunk step again, which does not repeat its work", async () => {
    const { play, items, explorer } = await testFlows(dialect);
    const verdicts = ["UNBALANCED", "COMPLETED"];
    const listeners = [{ afterStep: () => exitCode(verdicts.shift() ?? "") }];
    const steps = [loads("load", {}, { listeners, on: { UNBALANCED: [fail()] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED:", "COMPLETED:"]);
    expect(await items()).toEqual([1, 2, 3, 4]);
    expect((await explorer.execution(2))?.steps).toMatchObject([{ name: "load", status: "COMPLETED", read: 0 }]);
  });

  test("that failed the job has a chunk step repeat its work if it may start again", async () => {
    const { play, items } = await testFlows(dialect);
    const steps = [loads("load", { skips: 1 }, { allowStartIfComplete: true, on: { [WITH_SKIPS]: [fail()] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED:", "FAILED:"]);
    expect(await items()).toEqual([2, 2, 3, 3, 4, 4]);
  });

  test("that failed the job does not have a completed nested job repeat its work", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [jobStep("n", job("inner", { steps: [does("a", ["BAD"])] }), { on: { BAD: [does("b"), fail()] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: a b", "FAILED: b"]);
  });

  test("can stop the job, which goes on with the next step or at the one named", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      does("a"),
      stop(),
      does("b", ["WAIT"], { on: { WAIT: [stop({ restartAt: "d" })] } }),
      does("c"),
      does("d"),
    ];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "STOPPED: a",
      "STOPPED: b",
      "COMPLETED: d",
    ]);
  });

  test("for FAILED that stops the job has a restart run the failed step", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["!", "!"], { on: { FAILED: [stop()] } }), does("b")];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "STOPPED: a!",
      "STOPPED: a!",
      "COMPLETED: a b",
    ]);
  });
});

onEachDatabase("a step with skips", (dialect) => {
  test("exits COMPLETED unless something names the other code", async () => {
    const { does, play } = await testFlows(dialect);

    expect(await play([loads("load", { skips: 1 }, { on: { "COMPLETED*": [does("a")] } })])).toBe("COMPLETED: a");
  });

  test("takes the branch for them, even if they were before a restart", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [loads("load", { skips: 1, failsOn: [3] }, { on: { [WITH_SKIPS]: [does("alert")] } }), does("b")];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED:", "COMPLETED: alert b"]);
  });

  const around = {
    flow: (inner: Step, options = {}) => flow("around", [inner], options),
    split: (inner: Step, options = {}) => split("around", [[inner]], options),
    "nested job": (inner: Step, options = {}) => jobStep("around", job("inner", { steps: [inner] }), options),
  };

  test.for(Object.entries(around))("is seen by the branches of a %s around it", async ([, wrap]) => {
    const { does, play } = await testFlows(dialect);

    expect(await play([wrap(loads("load", { skips: 1 }), { on: { "*SKIPS": [does("alert")] } })])).toBe(
      "COMPLETED: alert",
    );
  });

  test.for(Object.entries(around))("in a %s gives the job the code that its exitCodes name", async ([, wrap]) => {
    const { does, play } = await testFlows(dialect);
    const steps = [wrap(loads("load", { skips: 1 })), does("b", [], { on: { COMPLETED: [does("c")] } })];

    expect(await play(steps, { exitCodes: { [WITH_SKIPS]: 10 } })).toBe(`COMPLETED (${WITH_SKIPS}): b c`);
  });

  test("takes its COMPLETED branch where only the job names the other code", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [loads("load", { skips: 1 }, { on: { COMPLETED: [does("a")] } }), does("b")];

    expect(await play(steps, { exitCodes: { [WITH_SKIPS]: 10 } })).toBe(`COMPLETED (${WITH_SKIPS}): a b`);
  });
});

onEachDatabase("a decider", (dialect) => {
  test("holds to its decision although the data that it went by has changed", async () => {
    const { does, play } = await testFlows(dialect);
    const choose = decider(
      "empty?",
      async ({ database }) => ((await database.sql`select * from items`).length ? "NO" : "YES"),
      {
        on: { YES: [loads("load"), does("a", ["!"])], NO: [does("b")] },
      },
    );

    expect([await play([choose]), await play([choose])]).toEqual(["FAILED: a!", "COMPLETED: a"]);
  });

  test("is asked again if it threw, gave no code, or its branch failed the job", async () => {
    const { does, play } = await testFlows(dialect);
    const answers: (() => string)[] = [() => JSON.parse("{"), () => "", () => "NO", () => "YES"];
    const steps = [
      does("a"),
      decider("d", () => answers.shift()?.() ?? "", { on: { NO: [fail()], YES: [does("b")] } }),
    ];

    expect([await play(steps), await play(steps), await play(steps), await play(steps)]).toEqual([
      "FAILED: a",
      "FAILED:",
      "FAILED:",
      "COMPLETED: b",
    ]);
  });
});

onEachDatabase("a loop", (dialect) => {
  test("goes on from the round and the step at which it failed", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      does("A"),
      does("B", ["COMPLETED", "!"]),
      does("C", ["AGAIN", "AGAIN"], { on: { AGAIN: [goTo("A")] } }),
    ];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: A B C A B!", "COMPLETED: B C A B C"]);
  });

  test.for<[string, (inner: Step) => Step]>([
    ["itself", (inner) => inner],
    ["a flow", (inner) => flow("around", [inner])],
    ["a split", (inner) => split("around", [[inner]])],
    ["a nested job", (inner) => jobStep("around", job("inner", { steps: [inner] }))],
  ])("runs a chunk step anew in each round, and resumes it within one, in %s", async ([, wrap]) => {
    const { does, play, items } = await testFlows(dialect);
    const failsOn: number[] = [];
    const body = wrap(loads("load", { failsOn }));
    const arm = { listeners: [{ afterStep: () => failsOn.push(3) }] };
    const steps = [body, does("again?", ["YES"], { on: { YES: [does("arm", [], arm), goTo(body.name)] } })];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: again? arm", "COMPLETED: again?"]);
    expect(await items()).toEqual([1, 1, 2, 2, 3, 3, 4, 4]);
  });

  test("back to a step that failed resumes it, up to its startLimit", async () => {
    const { does, play, items } = await testFlows(dialect);
    const retried = (name: string, failsOn: number[]) =>
      loads(name, { failsOn }, { startLimit: 3, on: { FAILED: [does(`mend-${name}`), goTo(name)] } });

    expect(await play([retried("a", [3, 4]), retried("b", [1, 1, 1])])).toBe(
      "FAILED: mend-a mend-a mend-b mend-b mend-b",
    );
    expect(await items()).toEqual([1, 2, 3, 4]);
  });

  test("stops in each round in which it comes to a stop", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [does("a", ["WAIT", "WAIT"], { on: { WAIT: [stop({ restartAt: "a" })] } })];

    expect([await play(steps), await play(steps), await play(steps)]).toEqual([
      "STOPPED: a",
      "STOPPED: a",
      "COMPLETED: a",
    ]);
  });

  test("repeats a step that may start again once on a restart, and not once for each past round", async () => {
    const { does, play } = await testFlows(dialect);
    const steps = [
      does("setup", [], { allowStartIfComplete: true }),
      does("a", ["AGAIN", "AGAIN", "!"], { on: { AGAIN: [goTo("setup")] } }),
    ];

    expect([await play(steps), await play(steps)]).toEqual(["FAILED: setup a setup a setup a!", "COMPLETED: setup a"]);
  });
});
