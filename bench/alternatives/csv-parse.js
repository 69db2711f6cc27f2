// csv-parse with batched inserts. It cannot be resumed. Usage: csv-parse.js FILE URL
import pg from "pg";
import { chunksOf, load } from "./orders.js";

const [path, connectionString] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });
for await (const records of chunksOf(path)) await load(pool, records);
await pool.end();
