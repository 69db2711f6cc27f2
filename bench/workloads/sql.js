// Each table reader and writer on each database. The floor is the database's own client, given a finished script with a
// transaction for each thousand rows.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { sameRows } from "./core.js";

const TABLE = `create table accounts (id bigint primary key, name varchar(40), cents int, version int, status varchar(10),
  locked_by varchar(40), locked_at timestamp null)`;

const NUMBERS = {
  postgres: (count) => `select generate_series(1, ${count}) as n`,
  mariadb: (count) => `select seq as n from seq_1_to_${count}`,
  sqlite: (count) => `select value as n from generate_series(1, ${count})`,
};

const among = (ids) => `where id in (${ids.join()})`;
const set = (ids, more = "") => `update accounts set cents = id % 7${more} ${among(ids)}`;
const page = (ids) => `select * from accounts where id >= ${ids[0]} order by id limit ${ids.length}`;

function claim(ids, taken = "", done = "") {
  const take = `update accounts set locked_by = 'floor', locked_at = current_timestamp${taken} ${among(ids)}`;
  return [page(ids), take, "commit", "begin", set(ids, `, locked_by = null, locked_at = null${done}`)];
}

function upsert(ids, dialect) {
  const onConflict =
    dialect === "mariadb"
      ? "on duplicate key update cents = values(cents)"
      : "on conflict (id) do update set cents = excluded.cents";
  return [`insert into accounts (id, cents) values ${ids.map((id) => `(${id}, ${id % 7})`).join()} ${onConflict}`];
}

const READS = ["table", "query", "cursor"];

/** The floor's statements for a chunk. */
const FLOORS = {
  ...Object.fromEntries(READS.map((name) => [name, (ids) => [page(ids)]])),
  update: (ids) => [set(ids)],
  versioned: (ids) => [`${set(ids, ", version = version + 1")} and version = 1`],
  upsert,
  delete: (ids) => [`delete from accounts ${among(ids)}`],
  statements: (ids) => ids.map((id) => `update accounts set cents = ${id % 7} where id = ${id}`),
  bulk: (ids) => [set(ids)],
  claims: (ids) => claim(ids),
  indicator: (ids) => claim(ids, ", status = 'processing'", ", status = 'done'"),
};

const DIGEST =
  "select 'rows', count(*), sum(cents), sum(version), count(locked_by), min(status), max(status) from accounts";

function writeScript(path, rows, statementsFor) {
  const chunks = Array.from({ length: Math.ceil(rows / 1000) }, (_, chunk) =>
    Array.from({ length: Math.min(1000, rows - 1000 * chunk) }, (_, index) => 1000 * chunk + index + 1),
  );
  writeFileSync(path, chunks.map((ids) => `begin;\n${statementsFor(ids).join(";\n")};\ncommit;\n`).join(""));
}

const workload = (dialect, name) => ({
  name: `sql-${dialect}-${name}`,
  rounds: 3,
  async setUp(bench) {
    const { url, client, script } = bench.database(dialect);
    const isRead = READS.includes(name);
    const rows = isRead ? bench.rows : Math.ceil(bench.rows / 4);
    const fill = () =>
      bench.run(
        client(
          ...(dialect === "sqlite" ? ["pragma journal_mode = wal"] : []),
          "drop table if exists accounts",
          TABLE,
          `insert into accounts select n, 100000000000 + n, 100, 1, 'new', null, null from (${NUMBERS[dialect](rows)}) numbers`,
          `analyze ${dialect === "mariadb" ? "table " : ""}accounts`,
        ),
      );
    const [path, out] = [bench.path("floor.sql"), bench.path("out.csv")];
    writeScript(path, rows, (ids) => FLOORS[name](ids, dialect));
    const command = bench.batchwright("sql.ts", "--db", url, `name=${name}`, `rows=${rows}`, `to=${out}`, "--next");
    if (!isRead) {
      const around = { before: fill, check: sameRows(bench, client(DIGEST)) };
      return { job: { command, ...around }, floor: { command: script(path), ...around } };
    }
    fill();
    const check = () => assert.equal(parseInt(bench.run(["wc", "-l", out])), rows + 1);
    return { job: { command, before: () => bench.remove("out.csv"), check }, floor: { command: script(path) } };
  },
});

/** @type {import("../run.js").Workload[]} */
export default Object.keys(NUMBERS).flatMap((dialect) => Object.keys(FLOORS).map((name) => workload(dialect, name)));
