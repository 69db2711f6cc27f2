import { existsSync, readdirSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { describe, expect, it } from "vitest";
import { describePostgres, testDatabase } from "../support/databases.ts";
import { CLI, startProcess, testProject } from "../support/processes.ts";
import { countingFile, jobFile, taskletFile } from "./job-files.ts";

const NO_SKIPS = { read: 0, process: 0, write: 0 };

describe("the exit code", () => {
  const skipping = (options) =>
    jobFile(`export default job("skip", { ${options} steps: [
      step("load", { skip: { limit: 1 } }).read(iterableReader(() => [1]))
        .process(() => { throw new ValidationError("no"); }).write(() => {}) ] });`);
  const stopping = (options) =>
    jobFile(`export default job("halt", { ${options} steps: [
      tasklet("first", () => {}, { on: { COMPLETED: [stop()] } }), tasklet("second", () => {}) ] });`);

  it.each([
    ["a job that completes", taskletFile(""), 0],
    ["a step that throws", taskletFile('throw new Error("no");'), 1],
    [
      "a program that exits 3",
      jobFile('export default job("sh", { steps: [command("sh", [process.execPath, "-e", "process.exit(3)"])] });'),
      1,
    ],
    ["a job that stops", stopping(""), 5],
    ["a job with skips", skipping(""), 0],
    ["a job that maps its skips", skipping('exitCodes: { "COMPLETED WITH SKIPS": 10 },'), 10],
    ["a job that maps a code of its own", taskletFile('return exitCode("EMPTY");', "exitCodes: { EMPTY: 42 },"), 42],
    ["a code that is named like a member of Object", taskletFile('return exitCode("constructor");'), 0],
    ["a failure that is mapped", taskletFile("throw 1;", "exitCodes: { FAILED: 9 },"), 9],
    ["a failure that is mapped to 0", taskletFile("throw 1;", "exitCodes: { FAILED: 0 },"), 1],
    ["a stop that is mapped to 0", stopping("exitCodes: { STOPPED: 0 },"), 5],
    ["a job that calls process.exit(0) halfway", taskletFile("process.exit(0);"), 1],
    ["a job that leaves a timer running", taskletFile("setInterval(() => {}, 1000);"), 0],
  ])("of %s", async (_, source, code) => {
    expect(await testProject({ "job.js": source }).cli("run job.js")).toMatchObject({ code });
  });

  it("is 6 for a job that may not be restarted, which is given no command to resume it", async () => {
    const { cli } = testProject({ "job.js": taskletFile("throw 1;", "restartable: false,") });
    expect((await cli("run job.js")).stderr).not.toContain("To resume");
    expect(await cli("run job.js")).toMatchObject({ code: 6 });
  });
});

describe("bad usage", () => {
  const files = {
    "job.js": taskletFile(""),
    "none.js": "export const answer = 42;",
    "throws.js": 'throw new Error("no config");',
    "rejects.js": `${taskletFile("")} Promise.reject(new Error("no connection"));`,
    "twice.js": jobFile('export default job("j", { steps: [tasklet("a", () => {}), tasklet("a", () => {})] });'),
    "two.js": jobFile(
      'export const [a, b] = ["a", "b"].map((name) => job(name, { steps: [tasklet("t", () => {})] }));',
    ),
  };

  it.each([
    ["run", "Name the job's file"],
    ["rum job.js", "Did you mean run?"],
    ["run job.js --fast", "unknown option '--fast'"],
    ["run missing.js", "There is no job file"],
    ["run none.js", "exports no job"],
    ["run throws.js", "no config"],
    ["run rejects.js", "no connection"],
    ["run twice.js", '"a"'],
    ["run two.js", "Choose one with --job: a, b"],
    ["run job.js --job other", 'no job named "other". It has: one'],
    ["run job.js day", "key=value"],
    ["run job.js day=1 day=2", "given 2 times"],
    ["run job.js api_token=***", "Put the secret"],
    ["run job.js from=postgres://ann:***@host/db", "Put the secret"],
    ["run job.js run.id=1 --next", '"run.id"'],
    ["run job.js --lease 30", "with its unit"],
    ["run job.js --lease 1ms", "at least"],
    ["run job.js --retry-for ever", "with its unit"],
    ["run job.js --table-prefix a;b", "A table prefix is"],
    ["run job.js --db jobs.db", "sqlite:PATH"],
  ])("%s exits 2 and stores nothing", async (command, message) => {
    const { cli, directory } = testProject(files);
    const before = readdirSync(directory);
    const { code, stdout, stderr } = await cli(`${command} --json`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
    expect(JSON.parse(stdout)).toMatchObject({
      executionId: null,
      error: { message: expect.stringContaining(message) },
    });
    expect(readdirSync(directory)).toEqual(before);
  });
});

describe("--json", () => {
  it("prints one object, whatever the job prints", async () => {
    const { cli } = testProject({ "job.js": `console.log("loading");${countingFile('console.log("working");')}` });
    const { stdout, stderr } = await cli("run job.js --json");
    const ended = { status: "COMPLETED", exitCode: "COMPLETED" };
    const counts = { read: 30, written: 30, filtered: 0, skipped: NO_SKIPS, commits: 3, rollbacks: 0 };
    const steps = [{ name: "count", ...ended, ...counts }];
    expect(JSON.parse(stdout)).toEqual({ executionId: 1, instanceId: 1, job: "count", ...ended, steps });
    expect(stderr).toMatch(/loading[^]*working/);
  });

  it("gives the counts and the error of a failure", async () => {
    expect(await testProject({ "job.js": countingFile('throw new Error("no");') }).json("run job.js")).toMatchObject({
      status: "FAILED",
      steps: [{ status: "FAILED", written: 10 }],
      error: { message: expect.stringContaining("no") },
    });
  });

  it("names the execution that stands in the way of a launch", async () => {
    const { json } = testProject({ "job.js": taskletFile("") });
    await json("run job.js");
    expect(await json("run job.js")).toMatchObject({ executionId: 1, steps: [], error: { code: "ALREADY_COMPLETE" } });
  });

  it("prints its object when the job ends the process", async () => {
    const result = await testProject({ "job.js": taskletFile("process.exit(0);") }).json("run job.js");
    expect(result).toMatchObject({ executionId: 1, status: "UNKNOWN", error: { code: "EXITED_EARLY" } });
  });
});

describe("an error that escapes the job's code", () => {
  it.each([
    ["a rejection in the last turn of the last step", taskletFile('Promise.reject(new Error("stray"));')],
    ["a rejection in a processor", countingFile('Promise.reject(new Error("stray")); await waitFor("never");')],
    [
      "an exception in a timer",
      countingFile('setTimeout(() => { throw new Error("stray"); }); await waitFor("never");'),
    ],
    [
      "a rejection in afterJob",
      taskletFile("", 'listeners: [{ afterJob() { Promise.reject(new Error("stray")); } }],'),
    ],
  ])("is stored as its failure: %s", async (_, source) => {
    const { cli, json } = testProject({ "job.js": source });
    expect(await cli("run job.js")).toMatchObject({ code: 1, stderr: expect.stringContaining("Error: stray") });
    expect(await json("show 1")).toMatchObject({ status: "FAILED", failures: [{ causes: [{ message: "stray" }] }] });
  });
});

describe("the repository", () => {
  it("lies beside the job's package.json, wherever the command is given", async () => {
    const { cli, path } = testProject({ "jobs/job.js": taskletFile("") });
    const { stderr } = await cli(["run", path("jobs/job.js")], { cwd: tmpdir() });
    expect(stderr).toContain(`Repository: sqlite:${realpathSync(path("batchwright.db"))}\n`);
    expect(await cli("run job.js", { cwd: path("jobs") })).toMatchObject({ code: 3 });
    expect(await cli("status 1", { cwd: path("jobs") })).toMatchObject({ code: 0 });
  });

  it("is named by --db before BATCHWRIGHT_DB", async () => {
    const { cli, path } = testProject({ "job.js": taskletFile("") }, { BATCHWRIGHT_DB: "sqlite:env.db" });
    const made = () => ["flag.db", "env.db", "batchwright.db"].filter((name) => existsSync(path(name)));
    await cli("run job.js --db sqlite:flag.db");
    expect(made()).toEqual(["flag.db"]);
    await cli("run job.js");
    expect(made()).toEqual(["flag.db", "env.db"]);
  });

  it("takes a table prefix", async () => {
    const { url, column } = await testDatabase("sqlite");
    await testProject({ "job.js": taskletFile("") }).cli(["run", "job.js", "--db", url, "--table-prefix", "OPS_"]);
    expect(await column("select status from ops_job_execution")).toEqual(["COMPLETED"]);
  });
});

describe("--next", () => {
  it("numbers the instances, and resumes one that is unfinished", async () => {
    const { json, write } = testProject({ "job.js": taskletFile('if (!existsSync("ok")) throw new Error("no");') });
    expect(await json("run job.js --next")).toMatchObject({ instanceId: 1, status: "FAILED" });
    write("ok", "");
    expect(await json("run job.js --next")).toMatchObject({ instanceId: 1, status: "COMPLETED" });
    expect(await json("run job.js --next")).toMatchObject({ instanceId: 2, status: "COMPLETED" });
  });
});

describe("a failure", () => {
  it("shows the step, the item, each cause, and the line in the job's code", async () => {
    const source = countingFile('throw new Error("No rate", { cause: new RangeError("Too late") });');
    const { stdout, stderr } = await testProject({ "job.ts": source }).cli("run job.ts");
    expect(stdout).toMatch(/count +FAILED +10 +10 +0 +0 +1 /);
    expect(stderr).toMatch(/Step "count" failed in process:\n +Error: No rate\n +at .*job\.ts:9:/);
    expect(stderr).toMatch(/Caused by RangeError: Too late[^]*Item: +15\n/);
    expect(stderr).not.toContain("dist");
  });

  it("gives a command that a shell reads back as the same instance", async () => {
    const { cli, json, write, directory } = testProject({ "job.js": taskletFile('if (!existsSync("ok")) throw 1;') });
    const { stderr } = await cli(["run", "job.js", "a=it's $HOME; `x` *", "b=two\nlines\\ \x1b'", "c=Zoë", "d="]);
    const command = stderr.trimEnd().split("\n").at(-1);
    write("ok", "");
    const script = `batchwright() { "$NODE" "$CLI" "$@"; }; ${command}`;
    const env = { NODE: process.execPath, CLI };
    expect(await startProcess("bash", ["-c", script], { cwd: directory, env }).ended).toMatchObject({ code: 0 });
    expect(await json("status 2")).toMatchObject({ instanceId: 1 });
  });

  it("lets no control character of the data through", async () => {
    const nasty = String.raw`"a\x1b[2J\x9b\r\u202eb"`;
    const source = countingFile(
      `throw new Error(${nasty});`,
      `listeners: [{ beforeStep: ({ log }) => log.info(${nasty}) }],`,
    );
    const { cli } = testProject({ "job.js": source });
    for (const command of ["run job.js p=\x1b[2J", "show 1", "list", "show 1 --json"]) {
      const { stdout, stderr } = await cli(command);
      expect(stdout + stderr).toContain("\\u001b[2J");
      expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });
});

describePostgres("a password", () => {
  it("is printed nowhere", async () => {
    const url = new URL((await testDatabase("postgres")).url);
    url.password ||= "hunter2";
    const { cli } = testProject({ "job.js": taskletFile("throw 1;") });
    const { stdout, stderr } = await cli(["run", "job.js", "api_token=swordfish", "--db", url.href]);
    expect(stderr).toMatch(/batchwright run job.js 'api_token=\*\*\*' --db '.*:\*\*\*@/);
    expect(stdout + stderr).not.toContain(`:${url.password}@`);
  });
});

describe("output", () => {
  it("is plain log lines and a summary away from a terminal", async () => {
    const source = taskletFile('scope.log.info("Hello", { rows: 3 }); scope.log.debug("Hidden");');
    const { stdout, stderr } = await testProject({ "job.js": source }).cli("run job.js");
    expect(stderr).toMatch(/^\d{4}-\S+Z info +work: Hello rows=3$/m);
    expect(stderr).not.toContain("Hidden");
    expect(stdout).toMatch(/^\nStep +Status +Read.*\nwork +COMPLETED .*\n\nJob "one", execution 1: COMPLETED after/);
  });

  it("is flushed before the process exits", async () => {
    const source = taskletFile('console.log("x".repeat(3e6));');
    const { stdout } = await testProject({ "job.js": source }).cli("run job.js");
    expect(stdout.indexOf("\n")).toBe(3e6);
    expect(stdout).toContain("COMPLETED after");
  });

  it("that nobody reads any more does not fail the job", async () => {
    const { start, write } = testProject({
      "job.js": taskletFile('await waitFor("go"); console.log("x"); await sleep(5);'),
    });
    const { child, printed, ended } = start("run job.js");
    await printed(/work: started/);
    child.stdout.destroy();
    child.stderr.destroy();
    write("go", "");
    expect(await ended).toMatchObject({ code: 0 });
  });
});
