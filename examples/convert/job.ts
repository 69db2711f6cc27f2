// Converts a spreadsheet's CSV, with its own titles and spellings, to typed JSON Lines.
import { job, step } from "batchwright";
import { csvReader, field, jsonLinesWriter } from "batchwright/files";
import { z } from "zod";

const fields = {
  id: field.integer({ column: "Invoice no." }),
  customer: field.text(),
  amount: field.decimal({ scale: 2 }),
  due: field.date().optional(),
};

export default job("convert", {
  params: z.object({ from: z.string(), to: z.string() }),
  dryRun: true,
  steps: ({ from, to }) => [
    step("convert")
      .read(csvReader(from, { fields, decimalMark: ",", dateOrder: "DMY" }))
      .write(jsonLinesWriter(to)),
  ],
});
