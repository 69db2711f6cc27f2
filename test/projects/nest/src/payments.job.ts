import { isMainThread } from "node:worker_threads";
import { job, step } from "batchwright";
import { csvReader, field, parquetReader, parquetWriter } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

const fields = { id: field.integer(), amount: field.decimal({ scale: 2 }) };

export default job("payments", {
  module: __filename,
  steps: ({ folder }) => [
    step("convert", { threads: 1 })
      .read(csvReader(`${folder}/*.csv`, { fields }))
      .process((payment) => ({ ...payment, threaded: !isMainThread, at: new Date(0) }))
      .write(parquetWriter(`${folder}/payments.parquet`)),
    step("load", { skip: { limit: 1 } })
      .read(parquetReader(`${folder}/payments.parquet`))
      .write(tableWriter("payments")),
  ],
});
