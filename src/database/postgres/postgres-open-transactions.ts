import { sql } from "../../domain/sql.ts";
import type { Database } from "../database.ts";
import { cannotTell, type OpenTransaction, type WatchedColumn } from "../open-transactions.ts";

/** The server's own processes have no user, and write no rows. */
const OTHERS = sql`datname = current_database() and a.pid <> pg_backend_pid() and usesysid is not null`;

/**
 * `now()` is the start of a transaction, so any that is open may yet write an old time. A sequence's value is held only by
 * those that have locked the sequence. Each query is about a later stage than the one before, so nothing slips between them.
 */
export async function openTransactions(database: Database, watched: WatchedColumn): Promise<OpenTransaction[]> {
  await refuseUnknowable(database, watched);
  const { table, column } = watched;
  const hasLocked = (relation: string): unknown => sql`exists (
    select from locks w where w.virtualtransaction = l.virtualtransaction and w.relation = ${relation}::regclass
      and w.mode <> 'AccessShareLock')`;
  // A session takes its time a moment before it shows a transaction. Until then it is merely not waiting for its client.
  const starting = column.sequence
    ? []
    : await database.sql<OpenTransaction>`
        select concat(pid, ' ', state_change) as id, pid::text as session, 'statement' as stage
        from pg_stat_activity a where ${OTHERS} and xact_start is null and wait_event is null`;
  // A second is taken off because a column may round its times.
  const running = await database.sql<OpenTransaction>`
    with locks as materialized (select * from pg_locks)
    select l.virtualtransaction as id, l.pid::text as session, 'transaction' as stage,
      case when not ${hasLocked(table.name)} then extract(epoch from xact_start)::float8 * 1000 - 1000 end as "notBefore"
    from locks l join pg_stat_activity a on a.pid = l.pid
    where l.virtualxid = l.virtualtransaction and ${OTHERS} and ${column.sequence ? hasLocked(column.sequence) : sql`true`}`;
  const prepared = await database.sql<OpenTransaction>`
    select transaction::text as id, null as session, 'prepared' as stage
    from pg_prepared_xacts where database = current_database()`;
  return [...starting, ...running, ...prepared];
}

async function refuseUnknowable(database: Database, watched: WatchedColumn): Promise<void> {
  const { table, column } = watched;
  const [found] = await database.sql<Record<"isCopy" | "isHidden" | "isCached", boolean>>`
    select pg_is_in_recovery() or exists (select from pg_foreign_table where ftrelid = ${table.name}::regclass)
        or exists (select from pg_subscription_rel where srrelid = ${table.name}::regclass) as "isCopy",
      exists (select from pg_stat_activity a where ${OTHERS} and query = '<insufficient privilege>') as "isHidden",
      exists (select from pg_sequence where seqrelid = ${column.sequence ?? null}::regclass
        and (seqcache > 1 or seqcycle or seqincrement < 0)) as "isCached"`;
  if (found?.isCopy) throw cannotTell(watched, "its transactions run on another server. Read it from the primary");
  if (found?.isCached) {
    const remedy = `ALTER SEQUENCE ${column.sequence} CACHE 1 NO CYCLE, with a positive increment`;
    throw cannotTell(watched, `its sequence does not give its values in rising order. Run: ${remedy}`);
  }
  if (found?.isHidden && !column.sequence) {
    throw cannotTell(watched, "this role may not see the sessions of others. Grant it pg_read_all_stats");
  }
}
