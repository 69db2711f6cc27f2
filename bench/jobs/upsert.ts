import { job, step } from "batchwright";
import { csvReader } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

export default job("upsert", {
  steps: ({ from }) => [
    step("upsert")
      .read(csvReader(String(from)))
      .write(tableWriter("stock", { mode: "upsert" })),
  ],
});
