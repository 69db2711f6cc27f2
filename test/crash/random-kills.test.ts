import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { afterAll, beforeAll, expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const JOB = fileURLToPath(new URL("jobs/orders.ts", import.meta.url));
const ROWS = 1_000_000;
const KEPT = ROWS - Math.floor(ROWS / 97);
const SEED = Number(process.env.BATCHWRIGHT_TEST_SEED ?? 1);
const TIMEOUT = 600_000;

let inputs;
beforeAll(() => {
  inputs = mkdtempSync(join(tmpdir(), "batchwright-"));
  const note = (id) => (id % 11 === 0 ? `"Zoë said ""${id}"",\nin 東京"` : `note ${id}`);
  const rows = range(1, ROWS).map(
    (id) => `${id},${id % 9973}.${10 + (id % 90)},2024-02-${10 + (id % 20)},${note(id)}\n`,
  );
  writeFileSync(join(inputs, "orders.csv"), `id,amount,day,note\n${rows.join("")}`);
});
afterAll(() => rmSync(inputs, { recursive: true }));

/** Twenty kills. Each comes `delay` milliseconds after the process has printed `after`, or at the latest at `holdAt`. */
function planKills(seed) {
  const draws = fc.sample(fc.noBias(fc.nat(999)), { seed, numRuns: 100 });
  const random = (limit) => (draws.pop() / 1000) * limit;
  const whileLoading = range(0, 11).map((index) => {
    const read = 1000 * (1 + 80 * index + Math.floor(random(50)));
    return { after: `read ${read};`, delay: random(20), holdAt: read + 29_000 };
  });
  const whileResuming = (after, within, { holdAt }) => ({ after, delay: random(within), holdAt });
  return [
    { after: "", delay: random(200), holdAt: 0 },
    { after: "Repository", delay: random(10), holdAt: 0 },
    ...whileLoading.slice(0, 4),
    whileResuming("Repository", 10, whileLoading[3]),
    ...whileLoading.slice(4, 8),
    whileResuming("load: started", 50, whileLoading[7]),
    ...whileLoading.slice(8),
    { after: `read ${ROWS};`, delay: random(3), holdAt: "step" },
    { after: "load: started", delay: random(100), holdAt: "step" },
    { after: "held", delay: 0, holdAt: "step" },
    { after: "load: COMPLETED", delay: random(3), holdAt: "job" },
  ];
}

async function setUp(dialect) {
  const database = await testDatabase(dialect);
  const project = testProject({}, { BATCHWRIGHT_DB: database.url });
  // Under this lease, a launch that waited for its dead predecessor would never get to work.
  const start = (to, env = {}) =>
    project.start(["run", JOB, `from=${join(inputs, "orders.csv")}`, `to=${to}`, "--lease", "1h"], { env });

  /** Kills the same command again and again, calling `check` after each time, and then lets it finish. */
  async function killAndFinish(to, seed, check) {
    const kills = planKills(seed);
    expect(kills).toHaveLength(20);
    for (const { after, delay, holdAt } of kills) {
      const running = start(to, { HOLD_AT: String(holdAt) });
      await running.printed(new RegExp(`${after}|held`));
      if (delay >= 1) await sleep(delay);
      expect(await running.end("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
      await check();
    }
    expect(await start(to).ended).toMatchObject({ code: 0 });
    expect(await start(to).ended).toMatchObject({ code: 3 });
  }

  /** One statement, so that a commit which the server finishes after the kill is in both figures or in neither. */
  async function counts(table) {
    const catalogue = {
      sqlite: "select count(*) from sqlite_schema where name = 'BATCH_STEP_EXECUTION'",
      postgres: "select count(to_regclass('batch_step_execution'))",
      mysql: `select count(*) from information_schema.tables where table_schema = database() and table_name = 'BATCH_STEP_EXECUTION'`,
    }[dialect];
    const [isInstalled] = await database.column(catalogue);
    const stored = isInstalled
      ? "select cast(coalesce(sum(write_count), 0) as integer) from batch_step_execution"
      : "0";
    const [row] = await database.query(
      `select (${stored}) as stored, (${table ? `select count(*) from ${table}` : 0}) as found`,
    );
    return row;
  }
  return { ...database, project, start, killAndFinish, counts };
}

/** The kills fell before any work, all along the load, and after the last row. */
function expectSpread(written) {
  expect(written[0]).toBeLessThan(KEPT / 100);
  expect(new Set(written.map((count) => Math.floor((5 * count) / KEPT)))).toEqual(new Set(range(0, 5)));
  expect(new Set(written).size).toBeGreaterThanOrEqual(13);
}

onEachDatabase("a million rows under twenty kills", (dialect) => {
  const seed = 10 * SEED + { sqlite: 0, postgres: 5, mysql: 7 }[dialect];

  it("leave a table without a key as a clean run does", { timeout: TIMEOUT }, async () => {
    const { query, column, start, killAndFinish, counts } = await setUp(dialect);
    for (const table of ["killed", "clean"]) {
      await query(`create table ${table} (id bigint, amount text, day text, note text)`);
    }
    const written = [];
    await killAndFinish("killed", seed, async () => {
      const { stored, found } = await counts("killed");
      expect(stored).toBe(found);
      written.push(found);
    });
    expectSpread(written);
    expect(await counts("killed")).toEqual({ stored: KEPT, found: KEPT });

    expect(await start("clean").ended).toMatchObject({ code: 0 });
    expect(await column("select count(distinct id) from clean")).toEqual([KEPT]);
    expect(await column("select count(*) from (select * from clean except select * from killed) missing")).toEqual([0]);
  });

  it("leave a CSV file as a clean run does, and never a part of it", { timeout: TIMEOUT }, async () => {
    const { project, killAndFinish, counts } = await setUp(dialect);
    const other = await setUp("sqlite");
    expect(await other.start("clean.csv").ended).toMatchObject({ code: 0 });
    const clean = readFileSync(other.project.path("clean.csv"));
    expect(clean.toString("utf8", clean.length - 200)).toMatch(/\n1000000,2700.20,2024-02-10,note 1000000\n$/);

    const output = project.path("killed.csv");
    const written = [];
    await killAndFinish("killed.csv", seed + 1, async () => {
      const { stored } = await counts();
      written.push(stored);
      if (existsSync(output)) expect([stored, readFileSync(output).equals(clean)]).toEqual([KEPT, true]);
    });
    expectSpread(written);
    expect(readFileSync(output).equals(clean)).toBe(true);
    expect((await counts()).stored).toBe(KEPT);
    expect(readdirSync(project.directory).sort()).toEqual(["killed.csv", "node_modules", "package.json"]);
  });
});
