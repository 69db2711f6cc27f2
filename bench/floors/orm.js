// Usage: orm.js URL SHAPE COUNT
import { CHUNK_SIZE, openOrm, rowsUpTo } from "../orm-calls.js";

const [url, shape, count] = process.argv.slice(2);
const { pool, db, write } = await openOrm(url, shape);
let chunk = [];
for (const row of rowsUpTo(Number(count))) {
  if (chunk.push(row) < CHUNK_SIZE && row.id < Number(count)) continue;
  await db.transaction((tx) => write(tx, chunk));
  chunk = [];
}
await pool.end();
