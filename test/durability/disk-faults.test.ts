import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { testDatabase } from "../support/databases.ts";
import { CLI, startProcess, testProject } from "../support/processes.ts";
import { describeTraced } from "./strace.ts";
import { INPUT, tracedJob } from "./traced-job.ts";

describeTraced("a sync that fails", () => {
  test("of a staging file is not tried again, whatever may be retried or skipped, and the same command goes on", async () => {
    const policies = `retry: { attempts: 3, on: () => true }, skip: { limit: 600, on: () => true }`;
    // strace counts the calls of each thread.
    const job = tracedJob(
      `step("copy", { chunkSize: 50, ${policies} }).read(input).write(files.csvWriter("out/copy.csv"))`,
      { UV_THREADPOOL_SIZE: "1" },
    );

    const { code, stderr, history } = await job.attempt("fdatasync:error=EIO:when=3");

    expect([code, stderr]).toEqual([1, expect.stringContaining("Cannot write out/copy.csv: EIO")]);
    expect(history.passed("after commit", "after seal").length).toBeLessThanOrEqual(2);
    expect(await job.run()).toMatchObject({ code: 0 });
    expect([...job.output().values()].map(String)).toEqual([INPUT]);
  });

  test("of SQLite's log fails the step, and the same command writes each row once", async () => {
    const { url, query, column } = await testDatabase("sqlite");
    await query("create table items (id integer, note text)");
    const writer = `compositeWriter([tableWriter("items"), files.csvWriter("out/copy.csv")])`;
    const job = tracedJob(`copyTo(${writer})`, { BATCHWRIGHT_DB: url });

    const { code, stderr, history } = await job.attempt("fsync:error=EIO:when=12");

    expect([code, stderr]).toEqual([1, expect.stringContaining("I/O error")]);
    expect(history.passed("after commit")).not.toEqual([]);
    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await column("select id from items order by id")).toEqual(range(1, 600));
    expect([...job.output().values()].map(String)).toEqual([INPUT]);
  });
});

test("a write that the system cuts short fails the step, and the same command gives the whole file", async () => {
  const input = `text\n${range(1, 5000)
    .map((n) => `${String(n).padEnd(999, ".")}\n`)
    .join("")}`;
  const { directory, path, cli } = testProject({
    "in.csv": input,
    "job.js": `
      import { job, step } from "batchwright";
      import { csvReader, csvWriter } from "batchwright/files";
      export default job("job", { steps: [step("copy").read(csvReader("in.csv")).write(csvWriter("out.csv"))] });`,
  });
  // In blocks of 512 bytes, which puts it inside the last chunk.
  const limited = ["-c", 'ulimit -f 9000 && exec "$@"', "sh", process.execPath, CLI, "run", "job.js", "--json"];

  const { stdout, stderr } = await startProcess("sh", limited, { cwd: directory }).ended;

  expect(stderr).toContain("EFBIG");
  expect(JSON.parse(stdout).steps[0].written).toBeLessThanOrEqual(4000);
  expect(await cli("run job.js")).toMatchObject({ code: 0 });
  expect(readFileSync(path("out.csv"), "utf8") === input).toBe(true);
});
