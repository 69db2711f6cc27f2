// Takes each settlement file that the bank delivers, posts it to the ledger, archives it, and answers it with its rejects
// and a signed acknowledgement.
import { basename } from "node:path";
import { job, rejectReader, step, tasklet } from "batchwright";
import { checkFile, csvWriter, field, fixedWidthReader, fixedWidthWriter, moveStep, total } from "batchwright/files";
import { queryReader, sql, tableWriter } from "batchwright/sql";
import { z } from "zod";
import { ARCHIVE, FROM_BANK, key, TO_BANK } from "./settings.ts";

const MOST_REJECTS = 100;

const ourKey = key("ours.private");
const bankKey = key("bank.public");

const bankFormat = { encoding: "shift_jis", unit: "bytes" } as const;
const date = field.date({ width: 8, format: "YYYYMMDD" });
const count = field.integer({ width: 9, pad: "0" });
const sum = field.bigint({ width: 15, pad: "0" });

const transfers = (path: string, day: string) =>
  fixedWidthReader(path, {
    ...bankFormat,
    decrypt: { key: ourKey, signedBy: bankKey },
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

const totalsOf = (day: string) =>
  queryReader<{ posted: number; cents: number | string }>(
    sql`select count(*) as posted, coalesce(sum(cents), 0) as cents from ledger where day = ${day}`,
  );

export default job("settlement", {
  params: z.object({ file: z.string() }),
  // The bank uploads 2026-01-30.dat.pgp, and then an empty 2026-01-30.dat.pgp.done.
  inbox: { files: `${FROM_BANK}/*.dat.pgp`, param: "file", ready: { marker: ".done" } },
  dryRun: true,
  steps: ({ file }) => {
    // A name is not signed, so the reader holds this day to the one in the header record.
    const day = basename(file, ".dat.pgp");
    return [
      prepare,

      // Nothing is posted unless the signature, the day, the count and the sum are all right.
      checkFile("verify", transfers(file, day), { allowUnreadable: MOST_REJECTS }),

      step("post", { skip: { limit: MOST_REJECTS } })
        .read(transfers(file, day))
        .process((transfer) => ({ ...transfer, day, due: transfer.due.replace(/(....)(..)(..)/, "$1-$2-$3") }))
        .validate(Entry)
        .write(tableWriter("ledger")),

      // The file is kept as it came, so that the bank's signature can be shown later.
      moveStep("archive", { from: file, to: `${ARCHIVE}/` }),
      moveStep("archive-marker", { from: `${file}.done`, to: `${ARCHIVE}/`, allowNoFiles: true }),

      step("return-rejects", {
        listeners: [{ afterStep: ({ totals }, { jobContext }) => jobContext.set("rejected", totals.written) }],
      })
        .read(rejectReader())
        .write(
          csvWriter(`${TO_BANK}/${day}.rejects.csv.pgp`, {
            columns: ["line", "error", "raw"],
            encrypt: { to: bankKey, signWith: ourKey },
          }),
        ),

      // It comes last, since it tells the bank that all the rest is done.
      step("acknowledge")
        .read(totalsOf(day))
        .process((totals, { jobContext }) => ({ day, ...totals, rejected: Number(jobContext.get("rejected")) }))
        .write(
          fixedWidthWriter(`${TO_BANK}/${day}.ack.asc`, {
            ...bankFormat,
            fields: { day: date, posted: count, cents: sum, rejected: count },
            encrypt: { signWith: ourKey },
          }),
        ),
    ];
  },
});
