// Three other workloads' jobs, with DuckDB as their floor. It cannot resume, and writes the same bytes.
import core from "./core.js";
import sorts from "./sort.js";
import steps from "./steps.js";

const text = (path) => `read_csv('${path}', all_varchar = true)`;

/** `output` is the file that the job of the workload `of` writes. */
const beside = (name, of, output, query) => ({
  name: `duckdb-${name}`,
  async setUp(bench) {
    const { job, tearDown } = await [...core, ...sorts, ...steps].find((each) => each.name === of).setUp(bench);
    const theirs = bench.path("duckdb.csv");
    return {
      job: { ...job, check: () => bench.run(["cmp", bench.path(output), theirs]) },
      floor: { command: bench.script("duckdb.js", query(bench), theirs), before: () => bench.remove("duckdb.csv") },
      tearDown,
    };
  },
});

/** @type {import("../run.js").Workload[]} */
export default [
  beside(
    "convert",
    "csv-to-csv",
    "out.csv",
    (bench) => `select * replace (upper(city) as city), amount * quantity as total
      from read_csv('${bench.orders()}', types = { amount: 'decimal(12, 2)', quantity: 'integer' }) where quantity <> 0`,
  ),
  // Ordering ties by id makes it a stable sort, as ours is.
  beside("sort", "sort-million", "sorted.csv", (bench) => `from ${text(bench.orders())} order by email, id::bigint`),
  beside(
    "join",
    "step-match",
    "out/all.csv",
    (bench) => `from ${text(bench.path("all.csv"))} as orders
      join ${text(bench.path("paid.csv"))} as payments using (id) order by id::bigint`,
  ),
];
