import assert from "node:assert/strict";

const COLUMNS = "customer, email, city, amount, quantity, ordered_on, note";

const TABLE = `create table stock (id bigint primary key, customer text, email text, city text, amount numeric(12,2),
  quantity int, ordered_on date, note text)`;

export const STOCK_DIGEST = "select count(*), sum(hashtext(stock::text)::bigint) from stock";

/** Gives what makes the table anew, with every second order there already. */
export function halfStocked(bench) {
  const half = `insert into stock (id) select generate_series(1, ${bench.rows}, 2)`;
  return () => bench.run(bench.psql("drop table if exists stock", TABLE, half, "analyze stock", bench.checkpoint));
}

/** @type {import("../run.js").Workload[]} */
export default [
  {
    name: "upsert-postgres",
    target: 1.5,
    memory: 160,
    rounds: 3,
    async setUp(bench) {
      const before = halfStocked(bench);
      let expected;
      const check = () => {
        // The checkout of `--against` may be release 0.1.0, which loads an empty cell as empty text.
        if (bench.isOther) bench.run(bench.psql("update stock set note = null where note = ''"));
        const digest = bench.run(bench.psql(STOCK_DIGEST));
        assert.equal(digest, (expected ??= digest));
      };
      const floor = bench.psql(
        "create temporary table incoming (like stock)",
        `\\copy incoming from '${bench.orders()}' csv header`,
        `insert into stock select * from incoming
         on conflict (id) do update set (${COLUMNS}) = (${COLUMNS.replace(/\w+/g, "excluded.$&")})`,
      );
      const job = bench.batchwright("upsert.ts", "--db", bench.postgres, `from=${bench.orders()}`, "--next");
      return { job: { command: job, before, check }, floor: { command: floor, before, check } };
    },
  },
];
