// Extracts a table to a file in one pass, so that the database is held no longer than that. Then it splits the file,
// works on the parts side by side, and merges their outputs in order.
import { rm } from "node:fs/promises";
import { job, partitioned, step, tasklet } from "batchwright";
import { csvReader, csvWriter, field, fileParts, mergedOutput } from "batchwright/files";
import { tableReader } from "batchwright/sql";
import { z } from "zod";

const fields = { id: field.integer(), address: field.text(), balance: field.decimal({ scale: 2, as: "Decimal" }) };

/** Stands in for your own table. */
const sampleData = tasklet("sample-data", async ({ tx }) => {
  await tx.sql`create table if not exists savings (id integer primary key, address text, balance numeric(12, 2))`;
  if ((await tx.sql`select 1 from savings`).length > 0) return;
  for (let id = 1; id <= 100; id++)
    await tx.sql`insert into savings values (${id}, ${`${id} Quay Street\nPort`}, ${id * 10})`;
});

export default job("extract-and-split", {
  params: z.object({ to: z.string() }),
  dryRun: true,
  steps: ({ to }) => {
    const extract = `${to}.extract`;
    const accounts = fileParts(csvReader(extract, { fields }), { parts: 4 });
    const statements = mergedOutput(csvWriter(to));
    return [
      sampleData,
      step("extract")
        .read(tableReader("savings", { key: ["id"] }))
        .write(csvWriter(extract, { fields, verbatim: true })),
      partitioned("interest", {
        by: accounts,
        workers: 2,
        step: (part) =>
          step("part")
            .read(accounts.reader(part))
            .process(({ id, address, balance }) => ({
              id,
              address,
              interest: balance.times("0.015").round(2, "half-even"),
            }))
            .write(statements.part),
      }),
      statements.merge("merge"),
      tasklet("clean-up", ({ dryRun }) => dryRun || rm(extract, { force: true })),
    ];
  },
});
