// Sends each payment that is due exactly once: its line in the file and its mark in the table share one commit.
import { compositeWriter, job, step, tasklet } from "batchwright";
import { csvWriter, field, total } from "batchwright/files";
import { sql, tableReader } from "batchwright/sql";
import { z } from "zod";

interface Payment {
  id: number;
  account: string;
  cents: number;
}

/** Stands in for your own table. */
const sampleData = tasklet("sample-data", async ({ tx }) => {
  await tx.sql`create table if not exists payments (id integer primary key, account text, cents integer, sent_in text)`;
  if ((await tx.sql`select 1 from payments`).length > 0) return;
  await tx.sql`
    insert into payments values (1, 'A-100', 2500, 'earlier.csv'), (2, 'A-200', 1999, null), (3, 'A-300', 50000, null)`;
});

export default job("extract-and-update", {
  params: z.object({ to: z.string() }),
  dryRun: true,
  steps: ({ to }) => [
    sampleData,
    step("send")
      .read(tableReader<Payment>("payments", { key: ["id"], where: sql`sent_in is null` }))
      .write(
        compositeWriter<Payment>([
          csvWriter(to, {
            columns: ["id", "account", "cents"],
            trailer: {
              prefix: "TOTAL",
              fields: { count: field.integer(), cents: field.bigint() },
              totals: { count: total.count(), cents: total.sum("cents") },
            },
          }),
          async (payments, { tx }) => {
            for (const { id } of payments) await tx.sql`update payments set sent_in = ${to} where id = ${id}`;
          },
        ]),
      ),
  ],
});
