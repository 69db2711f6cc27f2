import { job, sequenceReader, step } from "batchwright";
import { sql, tableReader } from "batchwright/sql";
import { expect, test } from "vitest";
import { sandbox } from "batchwright/testing";
import { range } from "../support/batch.ts";
import { onEachDatabase, SERVER_URLS } from "../support/databases.ts";

const unbilled = () => tableReader<{ id: number }>("calls", { where: sql`billed = 0`, pageSize: 7 });

onEachDatabase("groups of a table's rows", (dialect) => {
  test.for([
    { name: "a table", reader: unbilled() },
    { name: "a sequence", reader: sequenceReader([unbilled()]) },
  ])("resume after each commit although the writer takes them out of the filter of $name", async ({ reader }) => {
    await using box = await sandbox({ server: SERVER_URLS[dialect] });
    await box.sql`create table calls (id integer primary key, billed integer)`;
    await box.sql`insert into calls values ${sql.join(range(0, 29).map((id) => sql`(${id}, 0)`))}`;
    const written: number[][] = [];
    const afterChunk = () => Promise.reject(new Error("Run it again."));
    const bill = step("bill", { chunkSize: 2, listeners: [{ afterChunk }] })
      .read(reader)
      .groupBy(({ id }) => Math.floor(id / 3))
      .process((calls) => calls.map(({ id }) => id))
      .write(async (groups, { tx }) => {
        await tx.sql`update calls set billed = billed + 1 where id in (${sql.join(groups.flat())})`;
        written.push(...groups);
      });

    for (const _ of range(1, 5)) await expect(box.run(job("bill", { steps: [bill] }))).rejects.toThrow("Run it again.");

    expect(written).toEqual(range(0, 9).map((group) => range(3 * group, 3 * group + 2)));
  });
});
