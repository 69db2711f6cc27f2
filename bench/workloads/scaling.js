// The four bulk workloads at ten times the benchmark's rows.
import assert from "node:assert/strict";
import { TABLE } from "./core.js";

const KILLED = 128 + 9;

/** How many of that many orders have a quantity. */
const kept = (bench, rows) =>
  bench.once(`kept-${rows}`, () => Number(bench.run(["grep", "-acP", "\\.\\d\\d,[1-9]", bench.orders(rows)])));

function intoTable(dialect) {
  return (bench, rows) => {
    const { url, client } = bench.database(dialect);
    return {
      url,
      args: ["--job", "load", "--db", url, `from=${bench.orders(rows)}`],
      before: () => {
        if (dialect === "sqlite") bench.remove("bench.db");
        bench.run(client("drop table if exists orders", TABLE, ...(dialect === "postgres" ? [bench.checkpoint] : [])));
      },
      written: () => Number(bench.run(client("select count(*) from orders"))),
      expected: kept(bench, rows),
    };
  };
}

function intoFile(bench, args, expected) {
  const out = bench.path("out.csv");
  return {
    url: bench.postgres,
    args: [...args, "--db", bench.postgres, `to=${out}`],
    before: () => bench.remove("out.csv"),
    written: () => parseInt(bench.run(["wc", "-l", out])) - 1,
    expected,
  };
}

/** The name of a table with that many orders. */
function filledTable(bench, rows) {
  const table = `orders_${rows}`;
  const fill = [
    `create table ${table} (id bigint, customer text, email text, city text, amount numeric(12,2), quantity int, ordered_on date, note text)`,
    `\\copy ${table} from '${bench.orders(rows)}' csv header freeze`,
    `alter table ${table} add primary key (id)`,
  ];
  bench.once(table, () => bench.run(bench.psql("begin", ...fill, "commit", `analyze ${table}`, bench.checkpoint)));
  return table;
}

const BULK = {
  "csv-to-postgres": intoTable("postgres"),
  "csv-to-sqlite": intoTable("sqlite"),
  "csv-to-csv": (bench, rows) => intoFile(bench, ["--job", "convert", `from=${bench.orders(rows)}`], kept(bench, rows)),
  "postgres-to-csv": (bench, rows) =>
    intoFile(bench, ["--job", "extract", `table=${filledTable(bench, rows)}`], kept(bench, rows)),
};

/** @type {import("../run.js").Workload[]} */
export default Object.entries(BULK).flatMap(([name, work]) => [
  {
    // The floor is the same job on a tenth of the input.
    name: `tenfold-${name}`,
    target: 11,
    memoryRatio: 1.2,
    rounds: 1,
    async setUp(bench) {
      const side = (rows) => {
        const { args, before, written, expected } = work(bench, rows);
        const check = () => assert.equal(written(), expected);
        return { command: bench.batchwright("orders.ts", ...args, "--next"), before, check };
      };
      return { floor: side(bench.rows), job: side(10 * bench.rows) };
    },
  },
  {
    // The floor is the run that is killed at 90%, which is a stricter measure than a full one. The job resumes it, as
    // far as its first commit.
    name: `resume-${name}`,
    target: 0.1,
    rounds: 1,
    async setUp(bench) {
      const { url, args, before } = work(bench, 10 * bench.rows);
      const command = ["env", `KILL_AT=${9 * bench.rows}`, ...bench.batchwright("killed.ts", ...args, "--next")];
      const cli = (...words) => bench.run(bench.cli(...words, "--db", url, "--json"));
      function check() {
        const [resumed, first] = JSON.parse(cli("list"));
        assert.equal(resumed.instanceId, first.instanceId);
        cli("abandon", String(resumed.executionId));
      }
      return {
        floor: { command, status: KILLED, before },
        job: { command, status: KILLED, check, resumesFloor: true },
      };
    },
  },
]);
