import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { tmpdir } from "node:os";
import { job, tasklet } from "batchwright";
import { describe, expect, it, onTestFinished } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { failureOf, testBatch } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { countingFile, taskletFile } from "./job-files.ts";

const FILES = {
  "waits.js": countingFile('console.log("waiting"); await waitFor("go");'),
  "fails.js": countingFile('if (!existsSync("ok")) throw new Error("Not yet");'),
  "one.js": taskletFile('scope.context.set("big", 2n ** 64n);'),
};

/** Has a background process killed after the test, unless it is gone by then. */
function reap(pid) {
  onTestFinished(() => {
    try {
      process.kill(pid, "SIGKILL");
    } catch {}
  });
}

onEachDatabase("the operator's verbs", (dialect) => {
  async function setUp() {
    const database = await testDatabase(dialect);
    return { ...database, ...testProject(FILES, { BATCHWRIGHT_DB: database.url }) };
  }

  it("start a job in the background, stop it and restart it", async () => {
    const { cli, json, write } = await setUp();
    const { executionId, pid, log } = await json("start waits.js day=1");
    reap(pid);
    expect(executionId).toBe(1);
    await expect.poll(() => readFileSync(log, "utf8")).toContain("waiting");
    expect(await json("status 1")).toMatchObject({ status: "STARTED", owner: { pid }, steps: [{ written: 10 }] });
    expect(await cli("start waits.js day=1")).toMatchObject({ code: 4, stdout: "" });

    expect(await json("stop 1")).toMatchObject({ status: "STOPPING" });
    write("go", "");
    expect(await json("stop 1 --wait")).toMatchObject({ status: "STOPPED", steps: [{ written: 20 }] });
    expect(await json("restart 1")).toMatchObject({ instanceId: 1, status: "COMPLETED", steps: [{ written: 10 }] });
    expect(await cli("restart 1")).toMatchObject({ code: 3 });
  });

  it("abandon a failed instance, which is then refused, but not a completed one", async () => {
    const { cli, json } = await setUp();
    await cli("run fails.js");
    expect(await json("abandon 1")).toMatchObject({ status: "ABANDONED" });
    expect(await cli("run fails.js")).toMatchObject({ code: 6 });
    await cli("run one.js");
    expect(await cli("abandon 2")).toMatchObject({ code: 2, stderr: expect.stringContaining("it has completed") });
  });

  it("list, filter and show executions", async () => {
    const { cli, json } = await setUp();
    for (const args of ["fails.js day=1", "one.js", "fails.js day=1"]) await cli(`run ${args}`);
    const ids = async (command) => (await json(command)).map(({ executionId }) => executionId);
    expect(await ids("list")).toEqual([3, 2, 1]);
    expect(await ids("list --job count --limit 1")).toEqual([3]);
    expect(await ids("list --status completed,stopped")).toEqual([2]);
    expect(await ids("list --instance 1 --before 3")).toEqual([1]);
    expect(await ids("status")).toEqual([3, 2]);
    expect((await cli("list")).stdout).toMatch(/^Id +Job +Status.*\n 3 +count +FAILED .* day=1\n/);

    expect((await cli("show 1")).stdout).toMatch(/fails\.js\n[^]*day=1\n[^]*count +FAILED +10[^]*Error: Not yet/);
    expect(await json("show 2")).toMatchObject({ job: "one", steps: [{ context: { big: "18446744073709551616" } }] });
  });

  it("print the SQL for a repository that a job can then use", async () => {
    const { cli, json, query } = await setUp();
    const { stdout } = await cli(`schema ${dialect} --table-prefix OPS_`);
    for (const statement of stdout.split(";\n").filter(Boolean)) await query(statement);
    expect(await json("list --table-prefix OPS_")).toEqual([]);
    expect(await json("run one.js --table-prefix OPS_")).toMatchObject({ status: "COMPLETED" });
  });

  it("create no tables in a database that has no repository", async () => {
    const { cli, query } = await setUp();
    expect(await cli("list")).toMatchObject({ code: 2, stderr: expect.stringContaining("no BATCH_ tables") });
    await expect(query("select * from batch_schema")).rejects.toThrow(/batch_schema/i);
  });
});

describe("start", () => {
  it("prints the execution id alone, and adds to the log that it is given", async () => {
    const { cli, path, write } = testProject(FILES);
    write("job.log", "earlier\n");
    expect(await cli("start one.js --log job.log")).toMatchObject({ code: 0, stdout: "1\n" });
    await expect.poll(() => readFileSync(path("job.log"), "utf8")).toMatch(/^earlier\n[^]*execution 1: COMPLETED/);
  });

  it("gives a refusal's message and exit code, and keeps no log of it", async () => {
    const { cli, path } = testProject(FILES);
    await cli("run one.js");
    const { code, stdout, stderr } = await cli("start one.js --json");
    expect([code, JSON.parse(stdout).error.code]).toEqual([3, "ALREADY_COMPLETE"]);
    expect(stderr).toContain("already complete");
    expect(await cli("start one.js --ok-if-complete")).toMatchObject({ code: 0, stdout: "" });
    expect(await cli("start one.js --job other")).toMatchObject({ code: 2 });
    expect(readdirSync(path("batchwright-logs"))).toEqual([]);
  });

  it("kills a process that neither starts nor dies, at its start timeout", async () => {
    const { cli } = testProject({ "job.js": "for (;;) await new Promise((wake) => setTimeout(wake, 1000));" });
    const ended = await cli("start job.js --start-timeout 500ms");
    expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining("after 0.5 s, and was killed") });
  });

  it("fails if the job's process dies before it has started", async () => {
    const { cli } = testProject({ "job.js": 'process.kill(process.pid, "SIGKILL");' });
    expect(await cli("start job.js")).toMatchObject({ code: 1, stderr: expect.stringContaining("SIGKILL") });
  });
});

describe("restart", () => {
  it("runs the job in the directory where it ran before", async () => {
    const { cli, path, write } = testProject(FILES);
    await cli("run fails.js");
    write("ok", "");
    const result = await cli(["restart", "1", "--db", `sqlite:${path("batchwright.db")}`], { cwd: tmpdir() });
    expect(result).toMatchObject({ code: 0 });
  });

  it("asks for the file if the module has moved, and checks that it holds the job", async () => {
    const { cli, path, write } = testProject(FILES);
    await cli("run fails.js");
    write("ok", "");
    renameSync(path("fails.js"), path("moved.js"));
    expect(await cli("restart 1")).toMatchObject({ code: 2, stderr: expect.stringContaining("restart 1 FILE") });
    expect(await cli("restart 1 one.js")).toMatchObject({ code: 2, stderr: expect.stringContaining('"count"') });
    expect(await cli("restart 1 moved.js")).toMatchObject({ code: 0 });
  });

  it("asks for the file of a job that was launched from code", async () => {
    const { url, launcher } = await testBatch("sqlite");
    await failureOf(launcher.run(job("one", { steps: [tasklet("work", () => Promise.reject(new Error("no")))] })));
    const { cli } = testProject(FILES, { BATCHWRIGHT_DB: url });
    expect(await cli("restart 1")).toMatchObject({ code: 2, stderr: expect.stringContaining("no `module`") });
    expect(await cli("restart 1 one.js")).toMatchObject({ code: 0 });
  });
});

it.each(["status", "show", "rejects", "stop", "abandon", "restart"])(
  "%s refuses a repository that is not there, and an execution that is not",
  async (verb) => {
    const { cli, path } = testProject(FILES);
    expect(await cli(`${verb} 9`)).toMatchObject({ code: 2, stderr: expect.stringContaining("batchwright.db") });
    expect(existsSync(path("batchwright.db"))).toBe(false);
    await cli("run one.js");
    expect(await cli(`${verb} 9`)).toMatchObject({ code: 2, stderr: expect.stringContaining("9") });
  },
);

it("prints the version", async () => {
  expect(await testProject().cli("--version")).toMatchObject({ code: 0, stdout: `${manifest.version}\n` });
});
