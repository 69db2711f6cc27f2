// Data and steps unlike those of the core workloads, against the same floors.
import { copyIn, intoPostgres, loadPostgres, orders, sameRows } from "./core.js";

/** The most that a load of any shape may take, as a multiple of `\copy`. */
const LOAD_TARGET = 1.7;

/** For each first letter of a column's name: its type, and a value that depends on the number `n`. */
const TYPES = {
  i: ["int", (n) => `${n} % 100003`],
  t: ["text", (n) => `'word ' || ${n} % 9973`],
  n: ["numeric(12,2)", (n) => `${n} % 99991 / 100.0`],
  d: ["date", (n) => `date '2020-01-01' + ${n} % 2000`],
};

function mixed(count, wrap = (value) => value) {
  const letters = Object.keys(TYPES);
  const column = (letter, k) => [letter + k, wrap(TYPES[letter][1](`(id + ${k * 7919})`), k)];
  return Object.fromEntries(Array.from({ length: count }, (_, k) => column(letters[k % letters.length], k)));
}

/** `share` is of the benchmark's rows, so that each file is about as large as the orders. */
const SHAPES = {
  wide: { share: 0.05, columns: mixed(199) },
  "long-text": {
    share: 0.04,
    columns: { text: `repeat(E'She said "wait", and the line broke after order ' || id || E'.\\n', 10 + id % 60)` },
  },
  cjk: {
    share: 1,
    columns: {
      title: "'注文番号' || id",
      town: "'서울특별시 중구 ' || id % 997",
      text: "repeat('請在門口簽收', 1 + id % 3)",
    },
  },
  nulls: { share: 1, columns: mixed(39, (value, k) => `case when (id + ${k}) % 10 = 0 then ${value} end`) },
};

/** Writes the shape's file, once. Gives its path, and the statements that make an empty table for it. */
function prepare(bench, name) {
  const { share, columns } = SHAPES[name];
  const path = bench.path(`${name}.csv`);
  const typed = Object.entries(columns).map(([column, value]) => [column, TYPES[column[0]][0], value]);
  const values = typed.map(([column, type, value]) => `(${value})::${type} as ${column}`);
  const select = `select id, ${values.join()} from generate_series(1, ${Math.ceil(share * bench.rows)}) id`;
  bench.once(path, () => bench.run(bench.psql(`\\copy (${select}) to '${path}' csv header`)));
  const table = `create table shaped (id bigint primary key, ${typed.map(([column, type]) => `${column} ${type}`).join()})`;
  return { path, fresh: ["drop table if exists shaped", table], names: ["id", ...Object.keys(columns)] };
}

const loading = (name) => ({
  name: `shape-${name}-load`,
  target: LOAD_TARGET,
  async setUp(bench) {
    const { path, fresh, names } = prepare(bench, name);
    const before = () => bench.run(bench.psql(...fresh, bench.checkpoint));
    const check = sameRows(bench, bench.psql("select count(*), sum(hashtext(shaped::text)::bigint) from shaped"));
    const args = ["--db", bench.postgres, `from=${path}`, `columns=${names.join()}`, "--next"];
    return {
      job: { command: bench.batchwright("shapes.ts", ...args), before, check },
      floor: { command: bench.psql(`\\copy shaped from '${path}' csv header`), before, check },
    };
  },
});

const exporting = (name) => ({
  name: `shape-${name}-export`,
  async setUp(bench) {
    const { path, fresh } = prepare(bench, name);
    bench.run(bench.psql(...fresh, `\\copy shaped from '${path}' csv header`, "vacuum analyze shaped"));
    const out = bench.path("out.csv");
    const [before, check] = [() => bench.remove("out.csv"), () => bench.run(["cmp", out, path])];
    return {
      job: {
        command: orders(bench, "extract", bench.postgres, "table=shaped", "columns=any", `to=${out}`),
        before,
        check,
      },
      floor: { command: bench.psql(`\\copy (select * from shaped order by id) to '${out}' csv header`), before, check },
    };
  },
});

const variant = (name) => ({
  name: `shape-${name}`,
  target: LOAD_TARGET,
  async setUp(bench) {
    const floor = copyIn(bench);
    const args = ["--db", bench.postgres, `from=${bench.orders()}`, "--next"];
    return intoPostgres(bench, { ...floor, command: bench.batchwright(`${name}.ts`, ...args) }, floor);
  },
});

/** @type {import("../run.js").Workload[]} */
export default [
  ...Object.keys(SHAPES).flatMap((name) => [loading(name), exporting(name)]),
  variant("async"),
  variant("schema"),
  {
    name: "shape-chunks-of-50000",
    target: LOAD_TARGET,
    setUp: async (bench) =>
      intoPostgres(bench, loadPostgres(bench, "load", bench.orders(), "chunkSize=50000"), copyIn(bench)),
  },
  {
    // A tenth of the rows. The floor has psql commit the finished rows of each ten orders with one INSERT.
    name: "shape-chunks-of-10",
    async setUp(bench) {
      const job = loadPostgres(bench, "load", bench.orders(Math.ceil(bench.rows / 10)), "chunkSize=10");
      await bench.time(loadPostgres(bench, "load", bench.orders(Math.ceil(bench.rows / 10))));
      const row = `format('(%s,%L,%L,%L,%s,%s,%L,%L,%s)', id, customer, email, city, amount, quantity, ordered_on, note, total)`;
      const inserts = `select 'insert into orders values ' || string_agg(${row}, ',') || ';' from orders group by (id - 1) / 10 order by min(id)`;
      const script = bench.path("inserts.sql");
      bench.run(bench.psql(`\\o ${script}`, inserts));
      return intoPostgres(bench, job, { ...job, command: bench.database("postgres").script(script) });
    },
  },
];
