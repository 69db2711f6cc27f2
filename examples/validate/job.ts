// Passes on the records that meet the rules. The others are kept as rejects, each with its line and the reason.
import { job, step } from "batchwright";
import { csvReader, csvWriter, field } from "batchwright/files";
import { z } from "zod";

const fields = { id: field.integer(), email: field.text(), joined: field.date(), left: field.date().optional() };

const member = z
  .object({ id: z.number().positive(), email: z.email(), joined: z.string(), left: z.string().nullable() })
  .refine(({ joined, left }) => left === null || left >= joined, "left before joining");

export default job("validate", {
  params: z.object({ from: z.string(), to: z.string() }),
  // A scheduler can tell a file with rejects from a clean one.
  exitCodes: { "COMPLETED WITH SKIPS": 10 },
  dryRun: true,
  steps: ({ from, to }) => [
    step("validate", { skip: { limit: 100 } })
      .read(csvReader(from, { fields }))
      .validate(member)
      .write(csvWriter(to)),
  ],
});
