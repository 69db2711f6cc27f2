import { job, step } from "batchwright";
import { csvReader } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { z } from "zod";
import { fields } from "../order-fields.js";
import { price } from "./orders.ts";

const Order = z.object({
  id: z.int().positive(),
  customer: z.string().min(1),
  email: z.email(),
  city: z.string(),
  amount: z.string(),
  quantity: z.int().nonnegative(),
  ordered_on: z.string(),
  note: z.string(),
});

export default job("schema", {
  steps: ({ from }) => [
    step("orders")
      .read(csvReader(String(from), { fields }))
      .validate(Order)
      .process(price)
      .write(tableWriter("orders")),
  ],
});
