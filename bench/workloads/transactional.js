// Drizzle on a transactional pool: an insert for each chunk, one for each row, and a transaction for each row. The floor
// makes the same calls in a plain transaction for each chunk.
import assert from "node:assert/strict";

const ROWS = { bulk: 500_000, rows: 50_000, nested: 25_000 };

const workload = (dialect, shape) => ({
  name: `transactional-${dialect}-${shape}`,
  target: 1.1,
  rounds: 3,
  async setUp(bench) {
    const { url, client } = bench.database(dialect);
    const count = String(bench.scaled(ROWS[shape]));
    const around = {
      before: () =>
        bench.run(client("drop table if exists entries", "create table entries (id int primary key, name text)")),
      check: () => assert.equal(bench.run(client("select count(*) from entries")), count),
    };
    return {
      job: { command: [process.execPath, bench.source("jobs/orm.js"), url, shape, count], ...around },
      floor: { command: bench.script("orm.js", url, shape, count), ...around },
    };
  },
});

export default ["postgres", "mariadb"].flatMap((dialect) => Object.keys(ROWS).map((shape) => workload(dialect, shape)));
