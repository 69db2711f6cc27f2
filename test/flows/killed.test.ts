import { split, stop } from "batchwright";
import { expect, test } from "vitest";
import { dyingAt, type CrashPoint } from "../../src/testing/crash-points.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { CLI, startProcess, testProject } from "../support/processes.ts";
import { testFlows } from "./play.ts";

/** Each step leaves its name in a table. `check` exits with ODD the first time only. */
const jobOf = (steps: string) => `
  import { end, exitCode, fail, flow, goTo, job, jobStep, split, stop, tasklet } from "batchwright";
  const mark = (name) => tasklet(name, ({ tx }) => tx.sql\`insert into marks values (\${name})\`);
  const check = (...branch) => tasklet("check", async ({ tx }) => {
    await tx.sql\`insert into marks values ('check')\`;
    return exitCode((await tx.sql\`select 1 from marks where mark = 'check'\`).length > 1 ? "COMPLETED" : "ODD");
  }, { on: { ODD: branch } });
  const nested = (steps, options) => jobStep("inner", job("inner", { steps }), options);
  export default job("outer", { steps: [${steps}, mark("last")] });`;

const jobEnds = (nth: number): CrashPoint => ({ point: "before job ends", step: undefined, nth });
const innerEnds: CrashPoint = { point: "before step ends", step: "inner", nth: 1 };

const STOPS = ["5: check", "0: check last"];
const FAILS = ["1: check", "0: check check last"];

/** The steps, where the job is killed, and the exit code and marks after each later launch. */
const CASES: [string, CrashPoint, string[]][] = [
  ["check(stop())", jobEnds(1), STOPS],
  [`split("both", [[check(stop())], [tasklet("other", () => {})]])`, jobEnds(1), STOPS],
  ["nested([check(stop())])", innerEnds, STOPS],
  ["nested([check(stop())])", jobEnds(2), STOPS],
  ["check(fail())", jobEnds(1), FAILS],
  [`flow("inner", [check(fail())])`, innerEnds, FAILS],
  ["nested([check(fail())])", jobEnds(2), FAILS],
  [
    `nested([check(fail())], { on: { FAILED: [mark("alert"), goTo("inner")] } })`,
    { point: "step ended", step: "inner", nth: 1 },
    ["0: alert check check last"],
  ],
  ["check(end())", jobEnds(1), ["0: check"]],
  ["nested([check(end())])", innerEnds, ["0: check last"]],
];

onEachDatabase("a job that is killed after a transition ends as if it had not been", (dialect) => {
  test.each(CASES)("%s, at %j", async (steps, point, expected) => {
    const { url, query, column } = await testDatabase(dialect);
    await query("create table marks (mark text)");
    const { cli, directory } = testProject({ "job.js": jobOf(steps) });
    const run = ["run", "job.js", "--db", url];

    const killed = await startProcess(process.execPath, [...dyingAt(point), CLI, ...run], { cwd: directory }).ended;

    expect(killed.signal).toBe("SIGKILL");
    for (const outcome of expected) {
      const { code } = await cli(run);
      expect(`${code}: ${(await column("select mark from marks order by mark")).join(" ")}`).toBe(outcome);
    }
  });
});

test("a stop is not passed if the job has failed elsewhere", async () => {
  const { does, play } = await testFlows("sqlite");
  const steps = [split("both", [[does("a"), stop(), does("gated")], [does("b", ["!"])]])];

  expect([await play(steps), await play(steps), await play(steps)]).toEqual([
    "FAILED: a b!",
    "STOPPED: b",
    "COMPLETED: gated",
  ]);
});
