import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase, type Dialect } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const JOB = fileURLToPath(new URL("locking-job.js", import.meta.url));

async function setUp(dialect: Dialect, isApart = false) {
  const repository = await testDatabase(isApart ? "sqlite" : dialect);
  const target = isApart ? await testDatabase(dialect) : repository;
  await target.query("create table items (n integer)");
  const project = testProject({}, { BATCHWRIGHT_DB: repository.url, ...(isApart && { TARGET: target.url }) });
  const start = (args: string, env = {}) => project.start(["run", JOB, ...args.split(" ")], { env });
  const interrupted = async (args: string, INTERRUPT: string) => {
    const running = start(args, { INTERRUPT });
    await running.printed(/interrupted/);
    return running;
  };
  return { project, start, interrupted, items: () => target.column("select n from items order by n") };
}

onEachDatabase("a lock between processes", (dialect) => {
  it("lets one work at a time", async () => {
    const { start, items } = await setUp(dialect);
    const endings = await Promise.all(range(1, 4).map((run) => start(`run=${run}`).ended));
    expect(endings.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
    expect(await items()).toEqual(range(1, 12));
  });

  it("is listed with its holder, and passes on at once when that is killed", async () => {
    const { project, start, interrupted, items } = await setUp(dialect);
    const holder = await interrupted("run=1 --lease 1h", "wait");
    const waiter = start("run=2");
    await waiter.printed(/Waiting up to 10m for locks: "counter" is held/);
    expect(await project.json("locks")).toMatchObject([
      { resource: "counter", mode: "exclusive", state: "held", executionId: 1, owner: { pid: holder.child.pid } },
      { state: "waiting", job: "counter", step: null, owner: { pid: waiter.child.pid, state: "alive" } },
    ]);
    expect((await project.cli("locks")).stdout).toMatch(/counter +exclusive +held .* process \d+ on/);
    await holder.end("SIGKILL");
    expect(await waiter.ended).toMatchObject({ code: 0 });
    expect(await start("run=1").ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 6));
    expect((await project.cli("locks")).stdout).toContain("No locks are held");
  });

  it("is taken by a job that only reads the business database, where the silent owner then commits nothing", async () => {
    const { project, start, interrupted, items } = await setUp(dialect, true);
    const silent = await interrupted("run=1 --lease 400ms", "fall silent");
    const audit = start("audits=yes");
    await audit.printed(/counted/);
    project.write("go", "");
    expect(await silent.ended).toMatchObject({ code: 4 });
    project.write("count again", "");
    expect(await audit.ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual([1]);
  });

  it.each([
    { what: "its step", args: "", isApart: false },
    { what: "its nested job", args: " nested=yes", isApart: false },
    { what: "its step in a business database", args: "", isApart: true },
  ])("is taken from a silent owner, and $what commits nothing after that", async ({ args, isApart }) => {
    const { project, start, interrupted, items } = await setUp(dialect, isApart);
    const silent = await interrupted(`run=1 --lease 400ms${args}`, "fall silent");
    expect(await start("run=2").ended).toMatchObject({ code: 0 });
    project.write("go", "");
    expect(await silent.ended).toMatchObject({ code: 4 });
    expect(await items()).toEqual(range(1, 4));
    expect(await start(`run=1${args}`).ended).toMatchObject({ code: 0 });
    expect(await items()).toEqual(range(1, 6));
  });
});
