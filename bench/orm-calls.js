// The calls of Drizzle that the job and the floor of the `transactional` workloads both make.

export const CHUNK_SIZE = 1000;

/** Each writes one chunk through `db`, which is the application's own in the job, and a transaction in the floor. */
const WRITERS = {
  bulk: (db, table, rows) => db.insert(table).values(rows),
  async rows(db, table, rows) {
    for (const row of rows) await db.insert(table).values(row);
  },
  async nested(db, table, rows) {
    for (const row of rows) await db.transaction((tx) => tx.insert(table).values(row));
  },
};

export function* rowsUpTo(count) {
  for (let id = 1; id <= count; id++) yield { id, name: `entry ${id}` };
}

/** Opens a pool, and Drizzle on what `wrap` makes of it. */
export async function openOrm(url, shape, wrap = (pool) => pool) {
  const [pool, { drizzle }, core] = url.startsWith("postgres")
    ? [
        new (await import("pg")).default.Pool({ connectionString: url }),
        await import("drizzle-orm/node-postgres"),
        await import("drizzle-orm/pg-core"),
      ]
    : [
        (await import("mysql2/promise")).createPool(url),
        await import("drizzle-orm/mysql2"),
        await import("drizzle-orm/mysql-core"),
      ];
  const table = (core.pgTable ?? core.mysqlTable)("entries", { id: (core.integer ?? core.int)(), name: core.text() });
  return { pool, db: drizzle({ client: wrap(pool) }), write: (db, rows) => WRITERS[shape](db, table, rows) };
}
