import { field } from "batchwright/files";

export const fields = {
  id: field.integer(),
  customer: field.text(),
  email: field.text(),
  city: field.text(),
  amount: field.decimal({ scale: 2 }),
  quantity: field.integer(),
  ordered_on: field.date(),
  note: field.text(),
};
