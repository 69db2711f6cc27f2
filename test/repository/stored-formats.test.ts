import { copyFileSync, cpSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { JobExplorer, openRepository } from "batchwright";
import { expect, test } from "vitest";
import { KEPT } from "../fixtures/format-1/job.js";
import { onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const fixture = (path: string) => fileURLToPath(new URL(`../fixtures/format-1/${path}`, import.meta.url));

async function setUp(dialect: Dialect, env = {}) {
  const database = await testDatabase(dialect);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url, ...env });
  for (const file of ["job.js", "orders.csv"]) copyFileSync(fixture(file), project.path(file));

  async function expectResumed(kept: object) {
    expect(await project.cli("run job.js day=mon")).toMatchObject({ code: 0 });

    await using repository = await openRepository(database.url);
    const explorer = new JobExplorer(repository);
    const [resumed, crashed] = (await explorer.executions()).items;
    const execution = await explorer.execution(Number(resumed?.id));
    expect(crashed).toMatchObject({ parameters: { day: "mon" }, exitStatus: { code: "CRASHED" } });
    expect(Object.fromEntries(execution?.context ?? [])).toMatchObject(kept);
    expect(execution?.steps).toMatchObject([{ name: "load", read: 3, context: new Map([["sum", 43n]]) }]);
    expect((await explorer.rejects(1)).items).toMatchObject([{ line: 3, raw: "x,unreadable" }]);
    expect(await database.column("select id from orders order by id")).toEqual([0, 1, 3, 4, 5, 6, 7, 8, 9]);
    const input = readFileSync(fixture("orders.csv"), "utf8");
    expect(readFileSync(project.path("copy.csv"), "utf8")).toBe(input.replace("x,unreadable\n", ""));
  }

  async function loadFirstFormat() {
    for (const statement of readFileSync(fixture(`${dialect}/dump.sql`), "utf8").split(/;\n/)) {
      if (statement.trim()) await database.query(statement);
    }
  }
  return { database, project, loadFirstFormat, expectResumed };
}

onEachDatabase("what a killed job has stored", (dialect) => {
  test("comes back in a new process with the same values and types", async () => {
    const { database, project, expectResumed } = await setUp(dialect, { LONG: "100000" });
    await database.query("create table orders (id integer, note text)");
    const killed = await project.cli("run job.js day=mon", { env: { DIE_AT: "8" } });
    expect(killed.signal).toBe("SIGKILL");

    await expectResumed({ ...KEPT, long: "x".repeat(100_000) });
  });

  test("is resumed from a repository of the first format", async () => {
    const { project, loadFirstFormat, expectResumed } = await setUp(dialect);
    await loadFirstFormat();
    cpSync(fixture(`${dialect}/files`), project.directory, { recursive: true });

    await expectResumed(KEPT);
  });

  test("is not upgraded by a read-only server, which creates no tables either", async () => {
    const { database, project, loadFirstFormat } = await setUp(dialect);
    const serve = () => project.start("serve job.js --read-only --port 0").printed(/http:/);
    await expect(serve()).rejects.toThrow(/No job has run there/);
    await loadFirstFormat();

    await expect(serve()).rejects.toThrow(/have schema version 1/);
    expect(await database.column("select version from BATCH_SCHEMA")).toEqual([1]);
  });
});
