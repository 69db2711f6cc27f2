// Brings a shop's new orders and a partner's payments and refunds into the warehouse, and exports what is owing.
import { job, split, step, tasklet, type Items } from "batchwright";
import { csvReader, csvWriter, field, xlsxReader } from "batchwright/files";
import { database, sql, tableReader, tableWriter, watermark } from "batchwright/sql";
import { z } from "zod";

interface Order {
  id: bigint;
  customer: string;
  amount: string;
}

const fields = {
  id: field.bigint({ column: "Reference" }),
  order_id: field.bigint({ column: "Order no." }),
  amount: field.decimal({ column: "Amount", scale: 2 }),
};

/** Each row notes the day that loaded it, so what a failed day has left behind is exported by the next. */
const prepare = (day: string) =>
  tasklet("prepare", async ({ tx }) => {
    await tx.sql`
      create table if not exists synced as select date '1970-01-01' as day;
      create table if not exists orders (id bigint primary key, customer text, amount numeric, day date);
      create table if not exists payments (id bigint primary key, order_id bigint, amount numeric, day date);
      create table if not exists refunds (like payments including all);
      create table if not exists balances (order_id bigint primary key, owing numeric, status text, day date)`;
    const earlier = await tx.sql`select day from synced where day < ${day}`;
    if (earlier.length === 0) throw new Error(`The warehouse has been synced for ${day} or a later day.`);
  });

/** A nightly job can afford to wait for the shop's slow transactions, so that no order is a day late. */
const changedOrders = (shop: string) =>
  tableReader<Order>("orders", {
    database: database(shop),
    since: watermark("updated_at", { wait: "5m" }),
    key: ["updated_at", "id"],
    columns: ["id", "customer", "amount"],
  });

/** A failed day may be resumed after later ones have been synced, so its own rows always count. */
const reconcile = (day: string) =>
  tasklet(
    "reconcile",
    ({ tx }) => tx.sql`
      with entries as (
        select id as order_id, amount, day, true as ordered from orders
        union all select order_id, -amount, day, false from payments
        union all select order_id, amount, day, false from refunds)
      insert into balances
      select order_id, sum(amount), case
          when not bool_or(ordered) then 'NO ORDER'
          when sum(amount) = 0 then 'SETTLED'
          when sum(amount) > 0 then 'OPEN'
          else 'OVERPAID'
        end, ${day}
      from entries group by order_id having bool_or(day = ${day} or day > (select day from synced))
      on conflict (order_id) do update set owing = excluded.owing, status = excluded.status, day = excluded.day`,
  );

export default job("warehouse-sync", {
  params: z.object({ day: z.iso.date(), shop: z.string(), rowsPerFile: z.int().default(100_000) }),
  nonIdentifying: ["rowsPerFile"],
  secrets: { shop: "SHOP_DB" },
  dryRun: true,
  steps: ({ day, shop, rowsPerFile }) => {
    const upsert = <Row extends object>(table: string, rows: Items<Row>) =>
      rows.process((row) => ({ ...row, day })).write(tableWriter(table, { mode: "upsert" }));
    return [
      prepare(day),
      split("load", [
        [upsert("orders", step("orders").read(changedOrders(shop)))],
        [upsert("payments", step("payments").read(csvReader(`in/${day}/payments.csv`, { fields })))],
        [upsert("refunds", step("refunds").read(xlsxReader(`in/${day}/refunds.xlsx`, { fields })))],
      ]),
      reconcile(day),

      step("export")
        .read(tableReader("balances", { columns: ["order_id", "owing", "status"], where: sql`day = ${day}` }))
        .write(csvWriter(`out/${day}/balances-{nnn}.csv`, { itemsPerFile: rowsPerFile })),

      tasklet("note-day", ({ tx }) => tx.sql`update synced set day = greatest(day, ${day})`),
    ];
  },
});
