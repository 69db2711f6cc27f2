import { decimal, job, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { z } from "zod";

const fields = { id: field.integer(), amount: field.decimal({ scale: 2 }), day: field.date(), note: field.text() };

export default job("import-orders", {
  params: z.object({ file: z.string() }),
  dryRun: true,
  steps: ({ file }) => [
    tasklet("prepare", async ({ tx }) => {
      await tx.sql`create table if not exists orders (id bigint, amount text, day text, note text)`;
    }),
    step("load", { chunkSize: 1000, skip: { limit: 100 } })
      .read(csvReader(file, { fields }))
      .process((order) => (decimal(order.amount).compare(0) === 0 ? null : order))
      .write(tableWriter("orders")),
  ],
});
