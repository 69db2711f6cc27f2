/** The usual way to find even ranges by hand. */
const NTILE = `select min(id) from (select id, ntile(1000) over (order by id) as part from divided) as parts group by part`;

/** @type {import("../run.js").Workload[]} */
export default [
  {
    name: "plan-postgres",
    target: 2,
    rounds: 3,
    async setUp(bench) {
      const fill = `insert into divided select n::bigint * n from generate_series(1, ${3 * bench.rows}) n`;
      bench.run(bench.psql("create table divided (id bigint primary key)", fill, "vacuum analyze divided"));
      return {
        job: { command: bench.batchwright("divide.ts", "--db", bench.postgres, "--next") },
        floor: { command: bench.psql(NTILE) },
      };
    },
  },
];
