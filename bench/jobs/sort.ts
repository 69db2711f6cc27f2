import { job } from "batchwright";
import { csvReader, csvWriter, field, sortStep, verbatim } from "batchwright/files";

const memory = "64MiB";

export const byText = job("text", {
  steps: ({ from, to }) => [
    sortStep("sort", {
      from: csvReader(String(from), { fields: { email: field.text() } }),
      by: [{ text: "email" }],
      to: verbatim(String(to)),
      memory,
    }),
  ],
});

export const byTwoKeys = job("two-keys", {
  steps: ({ from, to }) => [
    sortStep("sort", {
      from: csvReader(String(from), { fields: { city: field.text(), amount: field.decimal({ scale: 2 }) } }),
      by: [{ text: "city" }, { number: "amount", descending: true }],
      to: verbatim(String(to)),
      memory,
    }),
  ],
});

export const items = job("items", {
  steps: ({ from, to }) => [
    sortStep("sort", {
      from: csvReader(String(from)),
      by: [{ text: "city" }, { number: "amount", descending: true }],
      to: csvWriter(String(to)),
      memory,
    }),
  ],
});
