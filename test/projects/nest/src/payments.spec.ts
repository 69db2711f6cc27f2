import { sandbox } from "batchwright/testing";
import payments from "./payments.job";

test("a job has globs, threads, skips and a library that is an ES module", async () => {
  const box = await sandbox({ files: { "in.csv": "id,amount\n1,9.50\n1,2.00\n" } });
  await box.sql`create table payments (id integer primary key, amount text, threaded integer, at text)`;

  await box.run(payments, { folder: box.directory });

  expect([...(await box.sql`select * from payments`)]).toEqual([
    { id: 1, amount: "9.50", threaded: 1, at: "1970-01-01T00:00:00Z" },
  ]);
  await box.close();
}, 120_000);
