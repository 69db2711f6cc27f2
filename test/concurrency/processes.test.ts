import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { range, testBatch } from "../support/batch.ts";
import { describePostgres } from "../support/databases.ts";
import { PACKAGE_ROOT, startProcess, testProject } from "../support/processes.ts";

const SQUARES = `
  import { setTimeout as sleep } from "node:timers/promises";
  import { iterableReader, job, partitioned, step, ValidationError } from "batchwright";
  import { csvWriter } from "batchwright/files";

  const { SIGNAL, AT, HOARD } = process.env;
  const squares = (options: object, to: string) =>
    step("square", { chunkSize: 7, skip: { limit: 20 }, ...options })
      .read(iterableReader(() => Array.from({ length: 200 }, (_, index) => index + 1)))
      .process(async (n: number) => {
        await sleep(n % 3);
        if (n === Number(AT)) {
          console.error("signalling");
          process.kill(process.pid, SIGNAL);
        }
        if (HOARD && n === 100) for (const hoard = []; ;) hoard.push(new Array(10_000).fill(n));
        if (n % 20 === 0) throw new ValidationError("Too round.");
        return { square: n * n };
      })
      .write(csvWriter(to));

  export default job("squares", { steps: ({ options }) => [squares(JSON.parse(options), "out.csv")] });
  export const parts = job("parts", {
    steps: [
      partitioned("parts", {
        by: () => ({ a: "a.csv", b: "b.csv" }),
        step: (to) => squares({ threads: 1 }, to),
        workers: { threads: 2 },
      }),
    ],
  });`;

const EXPECTED = ["square", ...range(1, 200).flatMap((n) => (n % 20 === 0 ? [] : String(n * n)))];
const linesOf = (path: string) => readFileSync(path, "utf8").trim().split(/\r?\n/);

describe.each(['{"concurrency":16}', '{"threads":2}', '{"threads":2,"concurrency":8}'])("a job with %s", (options) => {
  const command = `run job.ts options=${options}`;

  test("gives the result of a clean run after kills and a stop", async () => {
    const { cli, json, path } = testProject({ "job.ts": SQUARES });
    const endings = [];
    for (const [SIGNAL, AT] of [
      ["SIGKILL", "60"],
      ["SIGTERM", "110"],
      ["SIGKILL", "199"],
      ["", ""],
    ]) {
      const { signal, code } = await cli(command, { env: { SIGNAL, AT } });
      endings.push(signal ?? code);
    }
    expect(endings).toEqual(["SIGKILL", 5, "SIGKILL", 0]);
    expect(linesOf(path("out.csv"))).toEqual(EXPECTED);
    expect((await json("rejects 4")).map(({ item }) => item)).toEqual(range(1, 10).map((n) => n * 20));
  });
});

describePostgres("a frozen owner with threads", () => {
  test("commits nothing once it has been taken over", async () => {
    const { url, explorer } = await testBatch("postgres");
    const { start, cli, path } = testProject({ "job.ts": SQUARES }, { BATCHWRIGHT_DB: url });
    const command = 'run job.ts options={"threads":2,"concurrency":8} --lease 2s';
    const frozen = start(command, { env: { SIGNAL: "SIGSTOP", AT: "150" } });
    await expect.poll(() => readFileSync(`/proc/${frozen.child.pid}/stat`, "utf8")).toMatch(/\) T /);
    expect((await cli(command)).code).toBe(0);
    expect((await frozen.end("SIGCONT")).stderr).toContain("taken over");
    expect(linesOf(path("out.csv"))).toEqual(EXPECTED);
    expect((await explorer.rejects(1)).items).toHaveLength(10);
  });
});

test("a thread that runs out of memory fails its step, which can be restarted", async () => {
  const { cli, path } = testProject({ "job.ts": SQUARES });
  const command = 'run job.ts options={"threads":2}';
  const { code, stderr } = await cli(command, { env: { HOARD: "yes", NODE_OPTIONS: "--max-old-space-size=150" } });
  expect([code, stderr]).toEqual([1, expect.stringContaining('A thread of step "square" ran out of memory')]);
  expect((await cli(command)).code).toBe(0);
  expect(linesOf(path("out.csv"))).toEqual(EXPECTED);
});

test("all that a processor prints in a thread comes out", async () => {
  const chatty = `
    import { iterableReader, job, step } from "batchwright";
    const print = (n) => { for (let line = 0; line < 2000; line++) console.log("line"); return n; };
    export default job("chatty", {
      steps: [step("print", { threads: 1 }).read(iterableReader(() => [1])).process(print).write(() => {})],
    });`;
  const { stdout } = await testProject({ "job.js": chatty }).cli("run job.js");
  expect(stdout.match(/^line$/gm)).toHaveLength(2000);
});

test("the step of a partition can have threads", async () => {
  const { cli, path } = testProject({ "job.ts": SQUARES });
  expect(await cli("run job.ts --job parts")).toMatchObject({ code: 0 });
  expect([linesOf(path("a.csv")), linesOf(path("b.csv"))]).toEqual([EXPECTED, EXPECTED]);
});

test.each([
  ["waits for its launch", "await main();", ["script.js"]],
  ["leaves its launch running", "export { doubling }; main();", ["script.js"]],
  [
    "is TypeScript",
    "await (main() as Promise<void>);",
    [`${PACKAGE_ROOT}node_modules/jiti/lib/jiti-cli.mjs`, "script.ts"],
  ],
])("a script that defines a job and %s is not launched again by its threads", async (_, ending, args) => {
  const script = `
    import { iterableReader, job, JobLauncher, openRepository, step } from "batchwright";
    const double = step("double", { threads: 2 }).read(iterableReader(() => [1, 2])).process((n) => n * 2);
    const doubling = job("doubling", { module: import.meta.url, steps: [double.write((all) => console.log(all))] });
    async function main() {
      const repository = await openRepository("sqlite:jobs.db");
      console.log((await new JobLauncher(repository).run(doubling, {}, { next: true })).status);
      await repository.close();
    }
    ${ending}`;
  const { directory } = testProject({ [args.at(-1)]: script });
  const ended = await startProcess(process.execPath, args, { cwd: directory }).ended;
  expect(ended).toMatchObject({ code: 0, stdout: "[ 2, 4 ]\nCOMPLETED\n", stderr: "" });
});
