// Checks a NACHA (ACH) file against the control record of each batch and of the whole file, and only then lists its
// batches. Records are 94 characters wide and known by their first. Amounts are in cents.
import { job, step } from "batchwright";
import { checkFile, csvWriter, field, fixedWidthReader, total, type RecordOf } from "batchwright/files";
import { z } from "zod";

const digits = (start: number, width: number) => field.integer({ start, width, pad: "0" });

const types = {
  batch: { prefix: "5", fields: { company: field.text({ start: 5, width: 16 }) } },
  entry: { prefix: "6", fields: { code: digits(2, 2), bank: digits(4, 8), cents: digits(30, 10) } },
  addenda: { prefix: "7", fields: {} },
  control: {
    prefix: "8",
    fields: { entries: digits(5, 6), hash: digits(11, 10), debit: digits(21, 12), credit: digits(33, 12) },
  },
};

type Line = RecordOf<typeof types>;

/** What a record adds to each control total. A transaction code that ends in 5 to 9 is a debit. */
const adds = {
  entries: (line: Line) => (line.type === "entry" || line.type === "addenda" ? 1 : 0),
  hash: (line: Line) => (line.type === "entry" ? line.bank : 0),
  debit: (line: Line) => (line.type === "entry" && line.code % 10 >= 5 ? line.cents : 0),
  credit: (line: Line) => (line.type === "entry" && line.code % 10 < 5 ? line.cents : 0),
};

const trailer = {
  prefix: "9",
  fields: {
    batches: digits(2, 6),
    entries: digits(14, 8),
    hash: digits(22, 10),
    debit: digits(32, 12),
    credit: digits(44, 12),
  },
  totals: {
    batches: total.count((line: Line) => line.type === "batch"),
    entries: total.sum(adds.entries),
    hash: total.hash(adds.hash, { digits: 10 }),
    debit: total.sum(adds.debit),
    credit: total.sum(adds.credit),
  },
};

/** Makes one item of a batch's records, provided that its control record agrees with the others. */
const batch = z.custom<Line[]>().transform((lines, context) => {
  const [header, control] = [lines[0], lines.find(({ type }) => type === "control")];
  if (header?.type !== "batch" || control?.type !== "control" || control !== lines.at(-1)) {
    context.addIssue("The batch does not end with its control record.");
    return z.NEVER;
  }
  const { type: _type, ...stated } = control;
  for (const name of ["entries", "hash", "debit", "credit"] as const) {
    const sum = lines.reduce((sum, line) => sum + adds[name](line), 0);
    const found = name === "hash" ? sum % 1e10 : sum;
    if (found !== stated[name])
      context.addIssue(`${name} is ${stated[name]} in the batch control and ${found} in the batch`);
  }
  return { company: header.company, ...stated };
});

export default job("nacha", {
  params: z.object({ from: z.string(), to: z.string(), encoding: z.string().default("utf-8") }),
  dryRun: true,
  steps: ({ from, to, encoding }) => {
    const reader = fixedWidthReader(from, {
      encoding,
      recordLength: 94,
      // Lines of nines fill the file up to a multiple of ten records.
      ignore: /^9{94}\s*$/,
      headerRecord: { prefix: "1", fields: {} },
      types,
      groupFrom: "batch",
      schema: batch,
      trailer,
    });
    return [checkFile("check", reader), step("list").read(reader).write(csvWriter(to))];
  },
});
