// Prints sales by region, with a subtotal for each and a grand total, all gathered in the pass that prints the lines.
import { rm } from "node:fs/promises";
import { decimal, job, step, tasklet } from "batchwright";
import { csvReader, field, fixedWidthWriter, sortStep, total, verbatim } from "batchwright/files";
import { z } from "zod";

const fields = { region: field.text(), product: field.text(), amount: field.decimal({ scale: 2 }) };

const money = field.decimal({ width: 12, scale: 2 }).optional();

const layout = {
  headerRecord: { prefix: "REGION    PRODUCT               AMOUNT    SUBTOTAL", fields: {} },
  fields: { region: field.text({ width: 10 }), product: field.text({ width: 16 }), amount: money, subtotal: money },
  trailer: { prefix: "GRAND TOTAL".padEnd(38), fields: { sum: money }, totals: { sum: total.sum("amount") } },
};

export default job("report", {
  params: z.object({ from: z.string(), to: z.string() }),
  dryRun: true,
  steps: ({ from, to }) => {
    const sorted = `${to}.sorted`;
    return [
      sortStep("sort", {
        from: csvReader(from, { fields }),
        by: [{ text: "region" }, { number: "amount", descending: true }],
        to: verbatim(sorted),
      }),
      step("print")
        .read(csvReader(sorted, { fields }))
        .groupBy((sale) => sale.region)
        .flatMap((sales) => {
          const subtotal = sales.reduce((sum, { amount }) => sum.plus(amount), decimal(0));
          return [
            ...sales.map((sale) => ({ ...sale, subtotal: null })),
            { region: "", product: "", amount: null, subtotal },
          ];
        })
        .write(fixedWidthWriter(to, layout)),
      tasklet("clean-up", ({ dryRun }) => dryRun || rm(sorted, { force: true })),
    ];
  },
});
