import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { csv } from "./support.ts";

/** It kills itself at the record or step that KILL names, and always at the record 666. */
const JOB = `
  import { job, step, tasklet } from "batchwright";
  import { csvReader, moveStep } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  const pass = (point) => [process.env.KILL, "666"].includes(point) && process.kill(process.pid, "SIGKILL");
  export default job("load-files", {
    restartable: !process.env.ONCE,
    inbox: { files: "in/*.csv", param: "file", ready: "0s" },
    steps: ({ file }) => [
      step("load", { chunkSize: 1 }).read(csvReader(file)).process(async (row) => (pass(row.n), row)).write(tableWriter("items")),
      moveStep("archive", { from: file, to: "done/" }),
      tasklet("notify", () => void pass("notify")),
    ],
  });`;

async function inboxProject(files: Record<string, string>) {
  const database = await testDatabase("sqlite");
  await database.query("create table items (n integer)");
  const project = testProject({ "job.js": JOB, ...files }, { BATCHWRIGHT_DB: database.url });
  return { ...project, items: () => database.column("select n from items") };
}

test("the next poll resumes a killed one's file first, also when the job had moved it away", async () => {
  const { cli, json, items, path } = await inboxProject({ "in/1.csv": csv(1, 2, 3), "in/2.csv": csv(4) });
  for (const KILL of ["3", "notify"]) expect((await cli("poll job.js", { env: { KILL } })).signal).toBe("SIGKILL");
  expect(readdirSync(path("in"))).toEqual(["2.csv"]);

  expect(await json("poll job.js")).toMatchObject({
    status: "COMPLETED",
    files: [
      { state: "LOADED", executionId: 3 },
      { state: "LOADED", executionId: 4 },
    ],
    waiting: [],
  });
  expect(await items()).toEqual([1, 2, 3, 4]);
  expect((await cli("run job.js file=./in/1.csv")).code).toBe(3);
});

test("a killed run that may not be restarted fails one poll, holds up no file, and is left to a person", async () => {
  const { cli, json, items } = await inboxProject({ "in/1.csv": csv(1, 2), "in/2.csv": csv(4) });
  const env = { ONCE: "1" };
  await cli("poll job.js", { env: { ...env, KILL: "2" } });
  expect((await cli("poll job.js", { env })).code).toBe(1);
  expect(await json("poll job.js", { env })).toMatchObject({
    status: "COMPLETED",
    waiting: [{ state: "FAILED", reason: expect.stringMatching(/not resumed.*not restartable/) }],
  });
  expect(await items()).toEqual([1, 4]);
});

test("a file that kills its poller every time comes to go last", async () => {
  const { cli, items } = await inboxProject({ "in/1.csv": csv(666), "in/2.csv": csv(4) });
  for (let polls = 0; polls < 10; polls++) expect((await cli("poll job.js")).signal).toBe("SIGKILL");
  expect(await items()).toEqual([]);
  await cli("poll job.js");
  expect(await items()).toEqual([4]);
});

test("init --inbox writes a job that the command which it prints runs, once", async () => {
  const { cli, json } = testProject();
  const [, command = ""] = /batchwright (poll .*)/.exec((await cli("init --inbox")).stdout) ?? [];
  expect(await cli(command)).toMatchObject({ code: 0, stdout: expect.stringMatching(/orders.csv\s+LOADED\s+1/) });
  expect(await json(command)).toEqual({ status: "COMPLETED", files: [], waiting: [] });
});
