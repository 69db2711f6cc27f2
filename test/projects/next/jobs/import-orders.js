import { job, step, tasklet } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

export default job("import-orders", {
  steps: ({ files }) => [
    tasklet("prepare", ({ tx }) => tx.sql`create table orders (id integer primary key)`),
    step("load", { skip: { limit: 2 } })
      .read(csvReader(files, { fields: { id: field.integer() } }))
      .write(tableWriter("orders")),
  ],
});
