import { mkdirSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { testServer } from "../server/support.ts";
import { onEachDatabase, scratchDirectory, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";
import { dump, listing } from "./support.ts";

const JOB = `
  import { writeFileSync } from "node:fs";
  import { job, step, tasklet } from "batchwright";
  import { csvReader, csvWriter, field, moveStep, sortStep } from "batchwright/files";
  import { tableWriter } from "batchwright/sql";
  const reader = (path) => csvReader(path, { fields: { n: field.integer() } });
  export default job("load", {
    dryRun: true,
    steps: ({ hold }) => [
      step("load", { chunkSize: 1 }).read(reader("data/in.csv")).write(tableWriter("items")),
      moveStep("archive", { from: "data/in.csv", to: "data/archive/" }),
      sortStep("sort", {
        from: reader("data/archive/in.csv"),
        by: [{ number: "n" }],
        to: csvWriter("data/out/sorted.csv"),
        listeners: [{
          afterChunk({ step }) {
            if (!hold || step.name !== "sort.write") return;
            writeFileSync(hold, "");
            return new Promise(() => setInterval(() => {}, 1000));
          },
        }],
      }),
    ],
  });`;

async function loading(dialect: Parameters<typeof testDatabase>[0]) {
  const database = await testDatabase(dialect);
  await database.query("create table items (n integer primary key)");
  const temporary = scratchDirectory();
  const project = testProject(
    { "job.js": JOB, "data/in.csv": "n\n2\n1\n" },
    { BATCHWRIGHT_DB: database.url, TMPDIR: temporary },
  );
  mkdirSync(project.path("signs"));
  const untilHeld = () => vi.waitUntil(() => "held" in listing(project.path("signs")), { timeout: 60_000 });
  return { database, project, temporary, untilHeld };
}

onEachDatabase("a dry run that is killed", (dialect) => {
  test("leaves no row, table or file, and no lock in the way of the real run", async () => {
    const { database, project, temporary, untilHeld } = await loading(dialect);
    const state = async () => [await dump(database), listing(project.path("data")), listing(temporary)];
    const before = await state();

    const running = project.start("run job.js hold=signs/held --dry-run");
    await untilHeld();
    await running.end("SIGKILL");

    expect(await state()).toEqual(before);
    await database.query("insert into items values (1)");
  });
});

test("the command makes no repository, prints its report as JSON, and exits as the real run would", async () => {
  const project = testProject({ "job.js": JOB, "data/in.csv": "n\n2\n1\n" });
  const before = listing(project.directory);

  const { code, stdout } = await project.cli("run job.js --dry-run --json");

  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    {
      dryRun: true,
      status: "FAILED",
      steps: [{ name: "load" }],
      error: { message: expect.stringContaining('no table "items"') },
    },
  ]);
  expect(await project.cli("run job.js --limit 1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("need --dry-run"),
  });
  expect(listing(project.directory)).toEqual(before);
});

test("the server ends a dry run whose client has gone, and frees its place and its locks", async () => {
  const { database, project, untilHeld } = await loading("sqlite");
  const { api } = await testServer(project, "job.js --max-running 1");
  const leaving = new AbortController();
  const body = JSON.stringify({ job: "load", parameters: { hold: "signs/held" } });
  const headers = { "content-type": "application/json" };
  const held = api.send("/api/dry-runs", { method: "POST", headers, body, signal: leaving.signal }).catch(() => "left");
  await untilHeld();
  expect(await api.post("/api/dry-runs", { job: "load" })).toMatchObject({ status: 429 });

  leaving.abort();

  expect(await held).toBe("left");
  const answer = await vi.waitFor(
    async () => {
      const { status, body: report } = await api.post("/api/dry-runs?limit=1", { job: "load" });
      expect(status).toBe(200);
      return report;
    },
    { timeout: 60_000 },
  );
  expect(answer).toMatchObject({ status: "COMPLETED", limit: 1 });
  expect(answer.steps[0]).toMatchObject({ read: 1, rows: [{ before: null, after: { n: 2 } }] });
  expect([await api.ids(""), await database.column("select n from items")]).toEqual([[], []]);
});
