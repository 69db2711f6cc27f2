// Posts a bank's daily settlement file to the ledger, and answers it with its rejects and an acknowledgement.
import { job, rejectReader, step, tasklet } from "batchwright";
import { checkFile, csvWriter, field, fixedWidthReader, fixedWidthWriter, moveStep, total } from "batchwright/files";
import { queryReader, sql, tableWriter } from "batchwright/sql";
import { z } from "zod";

const MOST_REJECTS = 100;

const bankFormat = { encoding: "shift_jis", unit: "bytes" } as const;
const date = field.date({ width: 8, format: "YYYYMMDD" });
const count = field.integer({ width: 9, pad: "0" });
const sum = field.bigint({ width: 15, pad: "0" });

const transfers = (path: string, day: string) =>
  fixedWidthReader(path, {
    ...bankFormat,
    headerRecord: { prefix: "H", fields: { day: date }, values: { day } },
    fields: {
      reference: field.integer({ width: 10, pad: "0" }),
      account: field.text({ width: 7 }),
      payee: field.text({ width: 24 }),
      // As text, because a record that cannot be read is in no sum, and the bank has added up this one's amount.
      due: field.text({ width: 8 }),
      currency: field.text({ width: 3 }),
      cents: field.integer({ width: 11, pad: "0" }),
    },
    trailer: { prefix: "T", fields: { count, sum }, totals: { count: total.count(), sum: total.sum("cents") } },
  });

const Entry = z.object({
  day: z.string(),
  reference: z.int(),
  account: z.string().regex(/^\d{7}$/, "must have seven digits"),
  payee: z.string(),
  due: z.iso.date(),
  currency: z.literal("USD"),
  cents: z.int().positive(),
});

const prepare = tasklet(
  "prepare",
  ({ tx }) => tx.sql`
    create table if not exists ledger (
      day text, reference bigint, account text, payee text, due text, currency text, cents bigint,
      primary key (day, reference))`,
);

export default job("settlement", {
  params: z.object({ day: z.iso.date() }),
  steps: ({ day }) => {
    const file = `in/${day}.dat`;
    return [
      prepare,
      checkFile("verify", transfers(file, day), { allowUnreadable: MOST_REJECTS }),

      step("post", { skip: { limit: MOST_REJECTS } })
        .read(transfers(file, day))
        .process((transfer) => ({ ...transfer, day, due: transfer.due.replace(/(....)(..)(..)/, "$1-$2-$3") }))
        .validate(Entry)
        .write(tableWriter("ledger")),

      step("write-rejects", {
        listeners: [{ afterStep: ({ totals }, { jobContext }) => jobContext.set("rejected", totals.written) }],
      })
        .read(rejectReader())
        .write(csvWriter(`out/${day}.rejects.csv`, { columns: ["line", "error", "raw"] })),

      step("acknowledge")
        .read(
          queryReader<{ posted: number; cents: number | string }>(
            sql`select count(*) as posted, coalesce(sum(cents), 0) as cents from ledger where day = ${day}`,
          ),
        )
        .process((ledger, { jobContext }) => ({ day, ...ledger, rejected: Number(jobContext.get("rejected")) }))
        .write(
          fixedWidthWriter(`out/${day}.ack`, {
            ...bankFormat,
            fields: { day: date, posted: count, cents: sum, rejected: count },
          }),
        ),

      moveStep("archive", { from: file, to: "archive/" }),
    ];
  },
});
