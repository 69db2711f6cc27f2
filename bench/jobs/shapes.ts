import { job, step } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";
import { fields } from "../order-fields.js";
import { pricing } from "./orders.ts";

const FIELDS = { i: field.integer(), t: field.text(), n: field.decimal({ scale: 2 }), d: field.date() };

/** A column's first letter gives its type. */
export const load = job("shaped", {
  steps({ from, columns }) {
    const named = String(columns)
      .split(",")
      .map((name) => [name, FIELDS[name[0]].optional()]);
    return [
      step("load")
        .read(csvReader(String(from), { fields: Object.fromEntries(named) }))
        .write(tableWriter("shaped")),
    ];
  },
});

const price = pricing();
const orders = (from: unknown) => step("orders").read(csvReader(String(from), { fields }));

export const awaiting = job("async", {
  steps: ({ from }) => [
    orders(from)
      .process(async (order) => price(order))
      .write(tableWriter("orders")),
  ],
});

export const validated = job("schema", {
  async steps({ from }) {
    const { z } = await import("zod");
    const schema = z.object({
      id: z.int().positive(),
      customer: z.string().min(1),
      email: z.email(),
      city: z.string(),
      amount: z.string(),
      quantity: z.int().nonnegative(),
      ordered_on: z.string(),
      note: z.string(),
    });
    return [orders(from).validate(schema).process(price).write(tableWriter("orders"))];
  },
});
