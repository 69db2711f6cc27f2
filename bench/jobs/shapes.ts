import { job, step } from "batchwright";
import { csvReader, field } from "batchwright/files";
import { tableWriter } from "batchwright/sql";

const FIELDS = { i: field.integer(), t: field.text(), n: field.decimal({ scale: 2 }), d: field.date() };

/** A column's first letter gives its type. */
export default job("shaped", {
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
