// Makes the tables, fills them with accounts and usage, and works out what the month's billing must come to.
import { writeFile } from "node:fs/promises";
import { iterableReader, job, step, tasklet } from "batchwright";
import { tableWriter } from "batchwright/sql";
import { z } from "zod";
import { dice } from "../seeded.ts";
import { PERCENT, REGIONS } from "./rates.ts";

const params = z.object({ month: z.string(), accounts: z.int().default(500_000), seed: z.int().default(1) });

/** An account has up to five records of usage. One record in ten is of another month, and must be left alone. */
function* accounts({ month, accounts, seed }: z.infer<typeof params>) {
  for (let id = 1; id <= accounts; id++) {
    const roll = dice(seed, id);
    const usage = Array.from({ length: roll(6) }, (_, index) => ({
      id: index * accounts + id,
      account: id,
      month: roll(10) === 0 ? "2099-01" : month,
      cents: 1 + roll(20_000),
    }));
    yield { id, region: REGIONS[roll(REGIONS.length)]!, usage };
  }
}

export default job("generate-billing", {
  params,
  steps: (given) => [
    tasklet(
      "create",
      ({ tx }) => tx.sql`
        create table accounts (id bigint primary key, region text not null);
        create table usage (
          id bigint not null, account bigint not null, month text not null, cents integer not null,
          billed boolean not null default false);
        create table invoices (month text, account bigint, net bigint, tax bigint, primary key (month, account))`,
    ),

    step("accounts", { chunkSize: 10_000 })
      .read(iterableReader(() => accounts(given)))
      .write(tableWriter("accounts", { columns: ["id", "region"] })),

    step("usage", { chunkSize: 10_000 })
      .read(iterableReader(() => accounts(given)))
      .flatMap(({ usage }) => usage)
      .write(tableWriter("usage")),

    tasklet(
      "index",
      ({ tx }) => tx.sql`
        alter table usage add primary key (id);
        create unique index on usage (account, id);
        analyze accounts, usage`,
    ),

    tasklet("expect", async () => {
      const expected = { invoices: 0, billed: 0, net: 0, tax: 0 };
      for (const { region, usage } of accounts(given)) {
        const due = usage.filter(({ month }) => month === given.month);
        const net = due.reduce((sum, { cents }) => sum + cents, 0);
        expected.invoices += Math.sign(due.length);
        expected.billed += due.length;
        expected.net += net;
        expected.tax += Math.floor((net * PERCENT[region] + 50) / 100);
      }
      await writeFile("expected.json", JSON.stringify(expected));
    }),
  ],
});
