import { appendFileSync } from "node:fs";
import { job, partitioned, step, tasklet, iterableReader } from "batchwright";
import { csvReader, csvWriter, field } from "batchwright/files";
import { database, tableReader, tableWriter } from "batchwright/sql";
import pg from "pg";

const module = import.meta.url;
const orders = (options) =>
  step("load", { chunkSize: 2, skip: { limit: 1 }, ...options }).read(
    csvReader("orders.csv", { fields: { id: field.integer(), cents: field.integer() } }),
  );

export const sound = job("sound", {
  module,
  steps: [
    orders()
      .process(
        (order, { jobContext }) => (jobContext.set("total", (jobContext.get("total") ?? 0) + order.cents), order),
      )
      .write(tableWriter("orders")),
    step("export")
      .read(tableReader("orders", { key: ["id"] }))
      .write(csvWriter("out/orders.csv")),
  ],
});

export const ownConnection = job("own-connection", {
  module,
  steps: [
    orders().write(async (items) => {
      const client = new pg.Client(process.env.DATABASE_URL);
      await client.connect();
      for (const { id, cents } of items) await client.query("insert into orders values ($1, $2)", [id, cents]);
      await client.end();
    }),
  ],
});

export const ownFile = job("own-file", {
  module,
  steps: [
    orders({ chunkSize: 10 }).write((items) =>
      appendFileSync(process.env.LOG ?? "log.txt", items.map(({ id }) => `№ ${id}\n`).join("")),
    ),
  ],
});

export const closure = job("closure", {
  module,
  steps: () => {
    let total = 0;
    return [
      orders({ chunkSize: 10 }).write((items) => items.forEach(({ cents }) => (total += cents))),
      tasklet("total", ({ tx }) => tx.sql`insert into orders values (0, ${total})`),
    ];
  },
});

/** A new process reads the total from its table, so no kill can harm it. Only a rollback leaves it too high. */
export const cachedTotal = job("cached-total", {
  module,
  steps: () => {
    let total;
    return [
      orders().write(async (items, { tx }) => {
        total ??= Number((await tx.sql`select coalesce(max(cents), 0) as cents from orders`)[0].cents);
        for (const { cents } of items) total += cents;
        await tx.sql`insert into orders values (${items[0].id}, ${total})`;
      }),
    ];
  },
});

export const atomic = job("atomic", { module, steps: [orders({ atomic: true }).write(tableWriter("orders"))] });

export const numbered = job("numbered", {
  module,
  steps: () => {
    let last = 0;
    return [
      orders()
        .process(() => ({ number: ++last }))
        .write(tableWriter("batch_numbers")),
    ];
  },
});

export const ownDatabase = job("own-database", {
  module,
  steps: ({ url }) => [
    tasklet(
      "fill",
      async ({ tx }) => {
        await tx.sql`create table runs (name text, pid integer)`;
        await tx.sql`insert into runs values ('fill', ${process.pid})`;
      },
      { database: database(url) },
    ),
  ],
});

export const stamped = job("stamped", {
  module,
  steps: ({ id }) => [tasklet("stamp", ({ tx }) => tx.sql`insert into orders values (${Number(id)}, ${process.pid})`)],
});

export const inThreads = job("in-threads", {
  module,
  steps: [
    partitioned("all", {
      by: () => ({ only: 1 }),
      step: (id) =>
        step("part")
          .read(iterableReader(() => [{ id, cents: 5 }]))
          .write(tableWriter("orders")),
      workers: { threads: 1 },
    }),
  ],
});
