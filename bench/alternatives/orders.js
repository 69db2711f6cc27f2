// The work that all the alternatives share.
import { createReadStream } from "node:fs";
import { parse } from "csv-parse";
import { decimal } from "../../dist/index.js";

/** The file's records, a thousand at a time. */
export async function* chunksOf(path) {
  const chunk = [];
  for await (const record of createReadStream(path).pipe(parse({ columns: true }))) {
    if (chunk.push(record) === 1000) yield chunk.splice(0);
  }
  if (chunk.length > 0) yield chunk;
}

/** One array for each column makes a statement that is prepared once. It is faster than a list of VALUES. */
const INSERT = `insert into orders select * from unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::numeric[],
  $6::int[], $7::date[], $8::text[], $9::numeric[])`;

/** Prices the records and inserts them in one transaction. Where that may be repeated, it has to be `idempotent`. */
export async function load(pool, records, { idempotent = false } = {}) {
  const columns = Array.from({ length: 9 }, () => []);
  for (const { id, customer, email, city, amount, quantity, ordered_on, note } of records) {
    if (Number(quantity) === 0) continue;
    const total = decimal(amount).times(quantity).toString();
    const row = [id, customer, email, city.toUpperCase(), amount, quantity, ordered_on, note, total];
    row.forEach((value, index) => columns[index].push(value));
  }
  await pool.query({ name: "load", text: idempotent ? `${INSERT} on conflict do nothing` : INSERT, values: columns });
}
