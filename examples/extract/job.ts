// Writes one day's rows of a table to a file, which appears only when it is whole.
import { job, step, tasklet } from "batchwright";
import { csvWriter } from "batchwright/files";
import { sql, tableReader } from "batchwright/sql";
import { z } from "zod";

interface Shipment {
  id: number;
  day: string;
  city: string;
  parcels: number;
}

/** Stands in for your own table. */
const sampleData = tasklet("sample-data", async ({ tx }) => {
  await tx.sql`create table if not exists shipments (id integer primary key, day date, city text, parcels integer)`;
  if ((await tx.sql`select 1 from shipments`).length > 0) return;
  await tx.sql`
    insert into shipments values
      (1, '2026-01-30', 'Lisbon', 4), (2, '2026-01-31', 'Zürich', 1), (3, '2026-01-31', 'Austin, TX', 12)`;
});

export default job("extract", {
  params: z.object({ day: z.iso.date(), to: z.string() }),
  dryRun: true,
  steps: ({ day, to }) => [
    sampleData,
    step("extract")
      .read(tableReader<Shipment>("shipments", { key: ["id"], where: sql`day = ${day}` }))
      .write(csvWriter(to, { columns: { id: "Shipment", city: "City", parcels: "Parcels" } })),
  ],
});
