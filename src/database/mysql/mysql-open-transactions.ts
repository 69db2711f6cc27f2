import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../../domain/sql.ts";
import { messageOf } from "../../errors/errors.ts";
import type { Database } from "../database.ts";
import { cannotTell, type OpenTransaction, type WatchedColumn } from "../open-transactions.ts";

/** InnoDB renews its list of transactions only when nobody has read that for so long. */
const CACHED_MS = 100;
const MOST_LOOKS = 50;

/**
 * `now()` is the start of a statement, so an old value is held by a statement that runs, or by a transaction that has
 * written. Statements are listed first, so that one which ends meanwhile is found as a transaction.
 */
export async function openTransactions(database: Database, watched: WatchedColumn): Promise<OpenTransaction[]> {
  const [copy] = await database.sql`
    select 1 from dual where @@read_only
      or exists (select 1 from information_schema.processlist where command = 'Slave_SQL')
      or exists (select 1 from information_schema.global_variables where variable_name = 'WSREP_ON' and variable_value = 'ON')`;
  if (copy) throw cannotTell(watched, "this server takes transactions from others. Read it from a single primary");
  // A SELECT can write only through a function, which it cannot call without a parenthesis.
  const statements = await database.sql<OpenTransaction>`
    select concat('statement ', id) as id, concat(id) as session, 'statement' as stage from information_schema.processlist
    where id <> connection_id() and command not in ('Sleep', 'Daemon', 'Binlog Dump') and user <> 'system user'
      and coalesce(info, '') not regexp '(?i)^select [^(]*$'
      and utc_timestamp(6) - interval time_ms * 1000 microsecond <= ${watched.at}`;
  for (let looks = 1; looks <= MOST_LOOKS; looks++) {
    const writers = await freshWriters(database, watched).catch((error: unknown) => {
      if (!messageOf(error).includes("PROCESS privilege")) throw error;
      throw cannotTell(watched, "this account may not see the transactions of others. Run: GRANT PROCESS ON *.* TO it");
    });
    if (writers) return [...statements, ...writers];
    await sleep(CACHED_MS * (1 + Math.random() * looks));
  }
  throw cannotTell(watched, `something reads INNODB_TRX more often than every ${CACHED_MS} ms, which keeps it stale`);
}

/** The list is fresh if it shows this very query. Otherwise this gives nothing. */
function freshWriters(database: Database, { table }: WatchedColumn): Promise<OpenTransaction[] | undefined> {
  const mark = randomBytes(8).toString("hex");
  return database.transaction(async (tx) => {
    // InnoDB lists a transaction only once that has used one of its tables.
    await tx.query(sql`select 1 from ${sql.raw(table.name)} limit 1`);
    const rows = await tx.query<OpenTransaction & { isOurs: number | null }>(sql`
      select locate(${mark}, trx_query) as "isOurs", concat(trx_id) as id, nullif(concat(trx_mysql_thread_id), '0') as session,
        if(trx_mysql_thread_id = 0, 'prepared', 'transaction') as stage
      from information_schema.innodb_trx where trx_rows_modified > 0 or trx_mysql_thread_id = connection_id()`);
    if (!rows.some(({ isOurs }) => isOurs)) return undefined;
    return rows.filter(({ isOurs }) => !isOurs).map(({ id, session, stage }) => ({ id, session, stage }));
  });
}
