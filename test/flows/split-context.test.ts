import {
  flow,
  goTo,
  exitCode,
  job,
  partitioned,
  proceed,
  split,
  tasklet,
  type Steps,
  type StepScope,
} from "batchwright";
import { expect, test } from "vitest";
import { dyingAt } from "../../src/testing/crash-points.ts";
import { failureOf, insertItems, testBatch } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { CLI, startProcess, testProject } from "../support/processes.ts";

const add = (amount: number, { jobContext }: StepScope, key = "total") =>
  jobContext.set(key, (jobContext.get<number>(key) ?? 0) + amount);
const adds = (name: string, amount: number, key?: string) => tasklet(name, (scope) => add(amount, scope, key));
const report = tasklet("report", (scope) => insertItems([scope.jobContext.get<number>("total") ?? -1], scope));

/** Holds its branch until the step `other` has ended. */
const after = (other: string) =>
  tasklet(`after ${other}`, ({ database }) =>
    expect
      .poll(() => database.sql`select 1 from BATCH_STEP_EXECUTION where step_name = ${other} and end_time is not null`)
      .toHaveLength(1),
  );

onEachDatabase("the job's context in a split", (dialect) => {
  test.for<[string, Steps[]]>([
    ["side by side", [[adds("a", 1)], [adds("b", 2)]]],
    ["to equal values", [[adds("a", 1)], [adds("b", 1)]]],
    ["the first before the second starts", [[adds("a", 1)], [after("a"), adds("b", 2)]]],
    ["the second before the first starts", [[after("b"), adds("a", 1)], [adds("b", 2)]]],
    ["by deleting it", [[adds("a", 1)], [after("a"), tasklet("b", ({ jobContext }) => jobContext.delete("total"))]]],
    [
      "from a flow and a split inside",
      [[flow("f", [adds("a", 1)])], [split("t", [[adds("b", 2)], [adds("c", 3, "c")]])]],
    ],
    ["from a partition", [[adds("a", 1)], [partitioned("p", { by: () => ({ only: 1 }), step: () => adds("b", 2) })]]],
  ])("fails it, also on a restart, if two branches change one key %s", async ([, branches]) => {
    const { launcher, items } = await testBatch(dialect);
    const summing = job("j", { steps: [split("s", branches), report] });

    for (const launch of ["first", "restart"]) {
      const { message, execution } = await failureOf(launcher.run(summing));

      expect(message, launch).toContain('Branches 1 and 2 of split "s" have both changed "total"');
      expect(execution.context.has("total"), launch).toBe(false);
    }
    expect(await items()).toEqual([]);
  });

  test("remembers a change that an earlier execution made", async () => {
    const { launcher } = await testBatch(dialect);
    const errors = [new Error("Down.")];
    const flaky = tasklet("flaky", () => errors.length > 0 && Promise.reject(errors.pop()));
    const summing = job("j", { steps: [split("s", [[adds("a", 1)], [flaky, adds("b", 1)]])] });

    expect((await failureOf(launcher.run(summing))).message).toContain("Down.");
    expect((await failureOf(launcher.run(summing))).message).toContain('both changed "total"');
  });

  test("can be set right by a FAILED branch, without the work being done again", async () => {
    const { launcher, items } = await testBatch(dialect);
    const posts = (name: string, n: number) => tasklet(name, (scope) => (add(n, scope), insertItems([n], scope)));
    const branches = [[posts("a", 1)], [posts("b", 2)]];
    await failureOf(launcher.run(job("j", { steps: [split("s", branches), report] })));

    const on = { FAILED: [adds("recount", 3), proceed()] };
    await launcher.run(job("j", { steps: [split("s", branches, { on }), report] }));

    expect(await items()).toEqual([1, 2, 3]);
  });

  test("lets steps change one key if they follow each other: around it, in one branch, and in the rounds of a loop", async () => {
    const { launcher, items } = await testBatch(dialect);
    const turns = (name: string, round: number) =>
      tasklet(name, (scope) => scope.jobContext.get("round") === round && add(100, scope));
    const again = tasklet("again?", ({ jobContext }) => exitCode(jobContext.get("round") === 1 ? "YES" : "NO"), {
      on: { YES: [goTo("round")], NO: [] },
    });
    const steps = [
      adds("before", 1),
      split("s", [
        [adds("a", 2), split("t", [[adds("b", 4)], [adds("c", 1, "c")]]), adds("d", 8)],
        [adds("e", 1, "e")],
      ]),
      adds("round", 1, "round"),
      split("u", [[turns("first", 1)], [turns("second", 2)]]),
      again,
    ];

    await launcher.run(job("j", { steps: [...steps, report] }));

    expect(await items()).toEqual([215]);
  });
});

test.for([
  ["b", "b"],
  ["b:only", `partitioned("p", { by: () => ({ only: 1 }), step: () => b })`],
] as const)(
  "two counters conflict although step %s was killed between its commit and its end",
  { tags: "slow" },
  async ([name, step]) => {
    const { url } = await testDatabase("sqlite");
    // Both count from nothing, and the first branch ends before the second commits.
    const source = `
    import { setTimeout as sleep } from "node:timers/promises";
    import { job, partitioned, split, tasklet } from "batchwright";
    const until = async (holds) => { while (!holds()) await sleep(5); };
    const count = ({ jobContext }) => jobContext.set("n", (jobContext.get("n") ?? 0) + 1);
    let hasStarted, hasEnded;
    const a = tasklet("a", (scope) => until(() => hasStarted).then(() => count(scope)));
    const b = tasklet("b", (scope) => ((hasStarted = true), until(() => hasEnded).then(() => count(scope))));
    export default job("j", { steps: [split("s", [[a, tasklet("ended", () => (hasEnded = true))], [${step}]])] });`;
    const { cli, directory } = testProject({ "job.js": source });
    const run = ["run", "job.js", "--db", url];
    const dying = dyingAt({ point: "after seal", step: name, nth: 1 });

    expect((await startProcess(process.execPath, [...dying, CLI, ...run], { cwd: directory }).ended).signal).toBe(
      "SIGKILL",
    );

    expect(await cli(run)).toMatchObject({ code: 1, stderr: expect.stringContaining('both changed "n"') });
  },
);
