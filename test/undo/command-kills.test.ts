import { expect, it } from "vitest";
import { testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { testServer } from "../server/support.ts";

const JOB = `
  import { existsSync, rmSync } from "node:fs";
  import { job, step, tasklet } from "batchwright";
  import { csvReader } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  function undo() {
    if (!existsSync("die")) return;
    rmSync("die");
    process.kill(process.pid, "SIGKILL");
  }
  export default job("fees", {
    undoable: "7d",
    steps: ({ file }) => [
      step("load").read(csvReader(file)).write(tableWriter("fees", { mode: "upsert" })),
      tasklet("notify", () => {}, { undo }),
    ],
  });`;

async function loaded() {
  const db = await testDatabase("sqlite");
  await db.query("create table fees (id integer primary key, cents integer)");
  const project = testProject({ "job.js": JOB, "fees.csv": "id,cents\n1,100\n2,200\n" }, { BATCHWRIGHT_DB: db.url });
  expect((await project.cli("run job.js file=fees.csv")).code).toBe(0);
  return { ...project, ...db, project, fees: () => db.column("select cents from fees order by id") };
}

it("shows an undo before it does one, and finishes a redo that was killed", async () => {
  const { cli, json, write, query, fees } = await loaded();
  await query("update fees set cents = 7 where id = 2");
  const shown = await cli("undo 1");
  expect(shown.stdout).toMatch(
    /fees +1 +0 +0\n\nCall the undo function of step "notify"\n\nConflicts \(1\):\n {2}The row of fees with id = 2 has/,
  );
  expect(shown.stderr).toMatch(/Nothing has been changed\..*\n.*undo 1 --yes --skip-conflicts/);
  expect(await cli("undo 1 --yes")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("nothing has been undone"),
  });
  expect(await fees()).toEqual([100, 7]);

  await query("update fees set cents = 200 where id = 2");
  write("fees.csv", "id,cents\n2,20\n");
  write("die", "");
  expect((await cli("redo 1")).signal).toBe("SIGKILL");
  expect(await json("redo 1")).toMatchObject({ job: "fees", status: "COMPLETED", executionId: 4 });
  expect(await fees()).toEqual([20]);
  expect((await cli("undo 1 --yes")).code).toBe(3);
});

it("undoes over HTTP, where the server resumes an undo whose process has died", async () => {
  const { project, write, query, fees } = await loaded();
  const { api } = await testServer(project, "job.js");
  await query("update fees set cents = 7 where id = 2");
  expect(await api.get("/api/executions/1")).toMatchObject({ actions: ["undo"] });
  expect(await api.get("/api/executions/1/undo")).toMatchObject({ conflicts: [{ place: "fees", key: "id = 2" }] });
  expect(await api.post("/api/executions/1/undo")).toMatchObject({
    status: 409,
    body: { error: { code: "UNDO_CONFLICT" } },
  });
  expect(await api.post("/api/executions/1/redo")).toMatchObject({ status: 409 });
  expect(await api.post("/api/executions/9/undo")).toMatchObject({ status: 404 });

  write("die", "");
  expect(await api.post("/api/executions/1/undo?skipConflicts=true")).toMatchObject({
    status: 202,
    body: { executionId: 2 },
  });
  await api.until(1, { exitCode: "UNDONE", actions: ["redo"] });
  await api.until(3, { job: "fees (undo)", state: "COMPLETED" });
  expect(await fees()).toEqual([7]);
  await api.until((await api.post("/api/executions/1/redo")).body.executionId, { job: "fees", state: "COMPLETED" });
  expect(await fees()).toEqual([100, 200]);
});
