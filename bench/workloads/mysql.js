import { finished, MEMORY, orders, sameRows, TABLE } from "./core.js";

const DIGEST = `select concat_ws('|', count(*), sum(id), sum(total),
  sum(crc32(concat_ws('|', customer, email, city, amount, quantity, ordered_on, note)))) from orders`;

/** @type {import("../run.js").Workload[]} */
export default [
  {
    name: "csv-to-mariadb",
    target: 1.4,
    memory: MEMORY,
    async setUp(bench) {
      const before = () => bench.run(bench.mariadb("drop table if exists orders", TABLE));
      const check = sameRows(bench, bench.mariadb(DIGEST));
      const loadData = `load data local infile '${finished(bench)}' into table orders character set utf8mb4
        fields terminated by ',' optionally enclosed by '"' escaped by '' ignore 1 lines`;
      return {
        job: { command: orders(bench, "load", bench.mysql, `from=${bench.orders()}`), before, check },
        floor: { command: bench.mariadb(loadData), before, check },
      };
    },
  },
];
