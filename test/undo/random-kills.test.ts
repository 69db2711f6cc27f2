import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase, testDatabase, type Dialect, type TestDatabase } from "../support/databases.ts";
import { testProject } from "../support/processes.ts";

const setting = (name: string, usual: number) => Number(process.env[`BATCHWRIGHT_TEST_${name}`] ?? usual);
const [SEED, RUNS, KILLS, ITEMS] = [setting("SEED", 1), setting("RUNS", 1), setting("KILLS", 1), setting("ROWS", 12)];
const KEYS = 3 * ITEMS;
const JOB = readFileSync(new URL("random-job.js", import.meta.url), "utf8");

const SERIAL = { sqlite: "integer", postgres: "serial", mysql: "integer auto_increment" };

async function filled(dialect: Dialect) {
  const db = await testDatabase(dialect);
  await db.query("create table accounts (id integer primary key, cents integer, note varchar(20))");
  await db.query(
    "create table pairs (code varchar(9), n integer, cents integer, note varchar(20), primary key (code, n))",
  );
  await db.query(`create table journal (id ${SERIAL[dialect]} primary key, cents integer)`);
  const some = range(1, KEYS).filter((n) => n % 2 === 0);
  await db.query(`insert into accounts values ${some.map((n) => `(${n}, ${n % 4}, 'x')`).join()}`);
  await db.query(
    `insert into pairs values ${some.map((n) => `('k''${n % 7}', ${Math.floor(n / 7)}, 1, null)`).join()}`,
  );
  await db.query("insert into journal (cents) values (7)");
  return db;
}

const dump = async ({ query }: TestDatabase) => ({
  accounts: await query("select * from accounts order by id"),
  pairs: await query("select * from pairs order by code, n"),
  journal: await query("select * from journal order by id"),
});

/** Writes to some accounts, each once, for as long as `work` runs. It notes what each should then be for good. */
function outsideWriter(db: TestDatabase, dialect: Dialect, ids: number[]) {
  const written = new Map<number, object | undefined>();
  const orUpdate = dialect === "mysql" ? "on duplicate key update" : "on conflict (id) do update set";
  async function write(id: number) {
    if (id % 3 > 0) {
      await db.query(`insert into accounts values (${id}, 99, 'outside') ${orUpdate} cents = 99, note = 'outside'`);
      written.set(id, { id, cents: 99, note: "outside" });
    } else if ((await db.query(`delete from accounts where id = ${id} returning id`)).length > 0) {
      written.set(id, undefined);
    }
  }
  async function beside<T>(work: Promise<T>, count: number) {
    const state = { isOver: false };
    const ended = work.finally(() => (state.isOver = true));
    const commits = () => db.column("select count(*) from batch_undo_entry").catch(() => []);
    let last = String(await commits());
    for (const id of ids.splice(0, count)) {
      // It follows the job's commits, so that its writes fall among them however fast the machine is.
      while (!state.isOver && last === String(await commits())) await sleep(2);
      last = String(await commits());
      // A statement that loses a deadlock has changed nothing.
      await write(id).catch((error: unknown) => expect(String(error)).toMatch(/deadlock|locked/i));
    }
    return ended;
  }
  return { written, beside };
}

onEachDatabase("random writes that are undone", (dialect) => {
  const cases = range(SEED, SEED + RUNS - 1).flatMap((seed) => [
    [2 * seed, false] as const,
    [2 * seed + 1, true] as const,
  ]);
  it.each(cases)(
    "leave every table as it was (seed %i, outside writer: %s)",
    { timeout: 600_000 },
    async (seed, isShared) => {
      const [own, business] = [await filled(dialect), await filled(dialect)];
      const env = {
        SEED: `${seed}`,
        ITEMS: `${ITEMS}`,
        KEYS: `${KEYS}`,
        BATCHWRIGHT_DB: own.url,
        BUSINESS_DB: business.url,
      };
      const project = testProject({ "job.js": JOB }, env);
      const [before, businessBefore] = [await dump(own), await dump(business)];
      // The run is killed at these points of the protocol, counted in each process. An undo of that much passes more.
      const someway = fc.noBias(fc.integer({ min: 20, max: Math.max(25, Math.floor(100 / KILLS)) }));
      const points = fc.sample(someway, { seed, numRuns: KILLS });
      const [ids = []] = fc.sample(fc.shuffledSubarray(range(1, KEYS), { minLength: KEYS }), { seed, numRuns: 1 });
      const outside = outsideWriter(own, dialect, isShared ? ids : []);
      const share = Math.ceil(KEYS / (4 * KILLS + 4));

      async function withKills(command: string, at: number[], finishes: boolean) {
        for (const point of at) {
          const killed = await outside.beside(project.cli(command, { env: { KILL_AT: `${point}` } }), share);
          expect(killed.signal, killed.stderr).toBe("SIGKILL");
        }
        if (!finishes) return;
        const { code, stderr } = await outside.beside(project.cli(command), share);
        expect(code, stderr).toBe(0);
      }

      // Every third run is undone as it lies after its last kill.
      await withKills("run job.js", points, seed % 3 !== 0);
      expect([await dump(own), await dump(business)]).not.toEqual([before, businessBefore]);
      await withKills(
        `undo 1 --yes${isShared ? " --skip-conflicts" : ""}`,
        points.map((point) => Math.ceil(0.7 * point)),
        true,
      );

      expect(outside.written.size > 0).toBe(isShared);
      const accounts = range(1, KEYS).flatMap(
        (id) =>
          (outside.written.has(id) ? outside.written.get(id) : before.accounts.find((row) => row.id === id)) ?? [],
      );
      expect(await dump(own)).toEqual({ ...before, accounts });
      expect(await dump(business)).toEqual(businessBefore);
      expect(await own.column("select count(*) from batch_undo_entry")).toEqual([0]);
    },
  );
});
