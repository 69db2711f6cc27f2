import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

export const TABLE = `create table orders (id bigint primary key, customer text, email text, city text, amount numeric(12,2),
  quantity int, ordered_on date, note text, total numeric(14,2))`;

/** The md5 of a million orders, priced and written as CSV, as other implementations give it. */
const FINISHED_MD5 = "ae7a4ded0515339df2d79d9674ae3dd0";

export const MEMORY = 128;

/** A command that runs a job as a new instance each time, against the same repository. */
const anew = (bench, file, ...args) => bench.batchwright(file, ...args, "--next");

export const orders = (bench, job, db, ...params) => anew(bench, "orders.ts", "--job", job, "--db", db, ...params);

export const md5 = (bench, path) => bench.run(["md5sum", path]).slice(0, 32);

/** The path of the CSV that the work should give, which is also what the floors load. */
export function finished(bench) {
  const path = bench.path("finished.csv");
  if (existsSync(path)) return path;
  bench.run(orders(bench, "convert", `sqlite:${bench.path("setup.db")}`, `from=${bench.orders()}`, `to=${path}`));
  if (bench.rows === 1_000_000) assert.equal(md5(bench, path), FINISHED_MD5);
  return path;
}

const DIGEST = `select count(*), sum(id), sum(cast(round(total * 100) as bigint)),
  sum(length(customer || email || city || coalesce(note, '') || ordered_on)) from orders`;

/** Checks that every run, on either side, leaves the same rows as the first. */
export function sameRows(bench, query) {
  let expected;
  return () => {
    const digest = bench.run(query);
    assert.equal(digest, (expected ??= digest));
    assert.doesNotMatch(digest, /^0\|/);
  };
}

const emptyTable = (bench) => () => bench.run(bench.psql("drop table if exists orders", TABLE, bench.checkpoint));

export function copyIn(bench) {
  const command = bench.psql(`\\copy orders from '${finished(bench)}' csv header force not null note`);
  return { command, before: emptyTable(bench) };
}

/** Fills the table, and gives the floor of an export. */
export async function copyOut(bench) {
  await bench.time(copyIn(bench));
  bench.run(bench.psql("vacuum analyze orders"));
  return {
    command: bench.psql(`\\copy (select * from orders order by id) to '${bench.path("floor.csv")}' csv header`),
  };
}

export function loadPostgres(bench, job, from, ...params) {
  return { command: orders(bench, job, bench.postgres, `from=${from}`, ...params), before: emptyTable(bench) };
}

export function writeCsv(bench, job, ...params) {
  const out = bench.path("out.csv");
  return {
    command: orders(bench, job, bench.postgres, ...params, `to=${out}`),
    before: () => bench.remove("out.csv"),
    check: () => assert.equal(md5(bench, out), md5(bench, finished(bench))),
  };
}

export function intoPostgres(bench, job, floor) {
  const check = sameRows(bench, bench.psql(DIGEST));
  return { job: { ...job, check }, floor: { ...floor, check } };
}

/** The orders, with a hundred of them repeated a little further on, at places scattered over the file. */
function withDuplicates(bench) {
  const lines = readFileSync(bench.orders(), "utf8").split("\n");
  const gap = Math.floor(bench.rows / 100);
  for (let n = 99; n >= 0; n--) {
    const at = n * gap + Math.floor(gap / 2) + ((n * 7919) % Math.floor(gap / 2));
    const written = lines.slice(n * gap + 1, at).find((line) => line.split(",")[5] !== "0");
    lines.splice(at, 0, written);
  }
  writeFileSync(bench.path("duplicates.csv"), lines.join("\n"));
  return bench.path("duplicates.csv");
}

/** @type {import("../run.js").Workload[]} */
export default [
  {
    name: "csv-to-postgres",
    target: 1.2,
    memory: MEMORY,
    setUp: async (bench) => intoPostgres(bench, loadPostgres(bench, "load", bench.orders()), copyIn(bench)),
  },
  {
    name: "csv-to-sqlite",
    target: 0.95,
    memory: 160,
    async setUp(bench) {
      const db = bench.path("orders.db");
      const before = () => (bench.remove("orders.db"), bench.run(["sqlite3", db, TABLE]));
      const check = sameRows(bench, ["sqlite3", db, DIGEST]);
      return {
        job: { command: orders(bench, "load", `sqlite:${db}`, `from=${bench.orders()}`), before, check },
        floor: { command: ["sqlite3", db, `.import --csv --skip 1 ${finished(bench)} orders`], before, check },
      };
    },
  },
  {
    name: "csv-to-csv",
    target: 0.82,
    memory: MEMORY,
    setUp: async (bench) => ({
      job: writeCsv(bench, "convert", `from=${bench.orders()}`),
      floor: copyIn(bench),
    }),
  },
  {
    name: "postgres-to-csv",
    target: 2.4,
    memory: MEMORY,
    setUp: async (bench) => ({ floor: await copyOut(bench), job: writeCsv(bench, "extract") }),
  },
  {
    // The export without its processor, which is the only one that release 0.1.0 has to compare with.
    name: "table-to-csv",
    async setUp(bench) {
      const floor = await copyOut(bench);
      bench.run(floor.command);
      const job = writeCsv(bench, "extract", "columns=any");
      // As in psql's file, empty text is `""`, which tells it from NULL. That release writes nothing for it.
      const right = [bench.path("floor.csv"), ...(bench.isOther ? [finished(bench)] : [])];
      job.check = () => assert.ok(right.some((path) => md5(bench, path) === md5(bench, bench.path("out.csv"))));
      return { job, floor };
    },
  },
  {
    name: "small-chunks",
    async setUp(bench) {
      bench.run(bench.psql("create table counter (id int primary key, n int)", "insert into counter values (1, 0)"));
      const commits = bench.psql(
        "select commit_count from batch_step_execution order by step_execution_id desc limit 1",
      );
      const count = String(bench.scaled(20_000));
      return {
        job: {
          command: anew(bench, "small-chunks.ts", "--db", bench.postgres, `count=${count}`),
          check: () => assert.equal(bench.run(commits), count),
        },
        floor: { command: bench.script("updates.js", bench.postgres, count) },
      };
    },
  },
  {
    name: "empty-tasklet",
    target: 4,
    setUp: async (bench) => ({
      job: { command: anew(bench, "empty-tasklet.ts", "--db", `sqlite:${bench.path("tasklet.db")}`) },
      floor: { command: [process.execPath, "-e", "0"] },
    }),
  },

  // For these two, the floor is the plain load.
  {
    name: "tolerant-load",
    target: 1.05,
    memory: MEMORY,
    setUp: async (bench) =>
      intoPostgres(
        bench,
        loadPostgres(bench, "tolerant-load", bench.orders()),
        loadPostgres(bench, "load", bench.orders()),
      ),
  },
  {
    name: "skipping-duplicates",
    target: 1.5,
    memory: MEMORY,
    setUp: async (bench) =>
      intoPostgres(
        bench,
        loadPostgres(bench, "tolerant-load", withDuplicates(bench)),
        loadPostgres(bench, "load", bench.orders()),
      ),
  },
];
