// The master update: sorts the day's transactions, posts them to their accounts, and archives the file.
import { rm } from "node:fs/promises";
import { job, step, tasklet, ValidationError } from "batchwright";
import { csvReader, field, matchReader, moveStep, sortStep, verbatim } from "batchwright/files";
import { tableReader } from "batchwright/sql";
import { z } from "zod";

const fields = { account: field.integer(), cents: field.integer() };

/** Stands in for your own table. */
const sampleData = tasklet("sample-data", async ({ tx }) => {
  await tx.sql`create table if not exists accounts (account integer primary key, cents integer)`;
  if ((await tx.sql`select 1 from accounts`).length > 0) return;
  await tx.sql`insert into accounts values (100, 5000), (200, 0), (300, 750)`;
});

export default job("process-and-update", {
  params: z.object({ from: z.string(), archive: z.string() }),
  dryRun: true,
  steps: ({ from, archive }) => {
    const by = [{ number: "account" }] as const;
    const sorted = `${from}.sorted`;
    const accounts = tableReader<{ account: number }>("accounts", { key: ["account"] });
    return [
      sampleData,
      sortStep("sort", { from: csvReader(from, { fields }), by, to: verbatim(sorted) }),
      step("post", { skip: { limit: 100 } })
        .read(matchReader({ left: accounts, right: csvReader(sorted, { fields }), by }))
        .process(({ kind, right: transactions }) => {
          if (kind === "left") return null;
          const [{ account }] = transactions;
          if (kind === "right") throw new ValidationError(`There is no account ${account}.`);
          return { account, change: transactions.reduce((sum, { cents }) => sum + cents, 0) };
        })
        .write(async (changes, { tx }) => {
          for (const { account, change } of changes) {
            await tx.sql`update accounts set cents = cents + ${change} where account = ${account}`;
          }
        }),
      moveStep("archive", { from, to: `${archive}/` }),
      tasklet("clean-up", ({ dryRun }) => dryRun || rm(sorted, { force: true })),
    ];
  },
});
