import { job, step } from "batchwright";
import { csvReader } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { fields } from "../order-fields.js";
import { price } from "./orders.ts";

export default job("async", {
  steps: ({ from }) => [
    step("orders")
      .read(csvReader(String(from), { fields }))
      .process(async (order) => price(order))
      .write(tableWriter("orders")),
  ],
});
