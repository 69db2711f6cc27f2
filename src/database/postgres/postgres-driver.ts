import type { Pool, PoolClient, QueryConfig, QueryResult } from "pg";
import { sql, type Rows, type Sql } from "../../domain/sql.ts";
import type { Column, Cursor, Table } from "../../domain/transaction.ts";
import { BatchError, DatabaseError } from "../../errors/errors.ts";
import { after, closeOnError, settled, type Awaitable } from "../../runtime/awaitable.ts";
import { redact } from "../../secrets/redact.ts";
import {
  frequent,
  statement,
  type BeginOptions,
  type Connection,
  type Driver,
  type Guard,
  type Statement,
} from "../driver.ts";
import { tabSeparated } from "../tab-separated.ts";
import { classify, loadPg, reasonFor } from "./pg.ts";
import { openCursor, PostgresConnection } from "./postgres-connection.ts";
import { isJson, toPostgres, unnested } from "./postgres-encoding.ts";
import { altersSession, ClientSource, DURABLE, parseScript } from "./session.ts";

export async function openPostgres(source: string | object): Promise<Driver> {
  // A slash in the password ends the host, and the rest would be shown in messages as the database's name.
  if (typeof source === "string" && /^[^/]*\/\/[^/?@]*\/[^?]*@/.test(source)) {
    throw new BatchError(
      "INVALID_DATABASE_URL",
      "A PostgreSQL URL is postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %-escapes for signs in the password.",
    );
  }
  // `openDatabase` has seen that an object is a pool of pg's.
  return closeOnError(new PostgresDriver(source as string | Pool), (driver) => driver.connect());
}

const BEGIN = frequent("begin isolation level read committed");
/** A look-up may need a lock that the caller's own transaction holds, and must not wait for that for ever. */
const BEGIN_READING = ["begin isolation level read committed read only", "set local lock_timeout = '3s'"].map(frequent);
const TAG = "select set_config('application_name', $1, true)";
const BRIEF = frequent("set local idle_in_transaction_session_timeout = '10s'");
/** The role that user SQL has taken on waits in a local setting while a statement of ours runs under the session's. */
const ENTER_OWN_ROLE = frequent(
  "select set_config('batchwright.role', current_setting('role'), true), set_config('role', $1, true)",
);
const LEAVE_OWN_ROLE = frequent("select set_config('role', current_setting('batchwright.role'), true)");

const FREE_CONNECTIONS = statement(`
  select current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int - count(*) as free
  from pg_stat_activity where datid is not null`);

class PostgresDriver implements Driver {
  readonly dialect = "postgres";
  readonly location: string;
  readonly now = sql`(clock_timestamp() at time zone 'UTC')`;
  readonly insert = insertStatements;
  readonly classify = classify;
  readonly parse = parseScript;
  readonly guardedConnection = guardedClient;
  readonly ownRole = { enter: ENTER_OWN_ROLE, leave: LEAVE_OWN_ROLE };
  // Rolling the savepoint back defers the constraints again.
  readonly checkDeferred = [
    "savepoint batchwright_check",
    "set constraints all immediate",
    "rollback to savepoint batchwright_check",
    "release savepoint batchwright_check",
  ].map(frequent);
  readonly #clients: ClientSource;
  readonly #urgentClients: ClientSource;

  constructor(source: string | Pool) {
    const pg = loadPg();
    const pool = (url: string, max: number): Pool =>
      new pg.Pool({
        connectionString: url,
        max,
        connectionTimeoutMillis: 10_000,
        keepAlive: true,
        keepAliveInitialDelayMillis: 10_000,
        allowExitOnIdle: true,
        fallback_application_name: "batchwright",
      }).on("error", () => undefined);
    const isOurs = typeof source === "string";
    this.location = isOurs ? redact(source) : "the application's PostgreSQL pool";
    this.#clients = new ClientSource(isOurs ? pool(source, 10) : source, this.location, isOurs);
    this.#urgentClients = isOurs ? new ClientSource(pool(source, 1), this.location, true) : this.#clients;
  }

  async connect(): Promise<this> {
    const session = await this.#clients.take();
    this.ownRole.enter = { ...ENTER_OWN_ROLE, values: [session.role] };
    this.#clients.giveBack(session, false);
    return this;
  }

  compile(query: Sql): Statement {
    if (query.values.length > MAX_VALUES) {
      const message = `A statement may bind ${MAX_VALUES} values, and this one binds ${query.values.length}.`;
      throw new DatabaseError("fatal", undefined, message);
    }
    return { text: query.render((n) => `$${n}`), values: query.values.map((value) => toPostgres(value)) };
  }

  begin({ tag, brief, urgent, bare }: BeginOptions): Awaitable<Connection> {
    const clients = urgent ? this.#urgentClients : this.#clients;
    return after(clients.take(), (session) => {
      const opening = bare && session.hasOurDefaults ? [] : [BEGIN];
      if (session.isLax) opening.push(DURABLE);
      // A few short statements arrive whole or not at all, so they cannot stall and need no tag.
      if (brief && !bare) opening.push(BRIEF);
      if (tag !== undefined && !bare) opening.push({ text: TAG, values: [applicationName(tag)], frequent: true });
      return new PostgresConnection(clients, session, opening);
    });
  }

  async read(query: Statement): Promise<Rows> {
    const connection = await this.#beginReading();
    const long = { ...query, long: true };
    if (altersSession(query.text)) connection.discard();
    try {
      // A read-only transaction may send a notification, and only a commit delivers it.
      return await (/\b(pg_)?notify\b/i.test(query.text) ? connection.commit([long]) : connection.runAndRollBack(long));
    } finally {
      await connection.rollback(false);
    }
  }

  async cursor(query: Statement): Promise<Cursor> {
    return openCursor(await this.#beginReading(), query);
  }

  async table(name: string): Promise<Table | undefined> {
    const quoted = sql.id(...name.split(".")).render(String);
    const folded = /^[a-z_]\w*(\.[a-z_]\w*)?$/i.test(name) ? name : quoted;
    // With a join to the partition tree, the planner would read all of pg_class.
    const found = await this.read(
      this.compile(sql`
        select format('%I.%I', n.nspname, c.relname) as "table",
          c.relpersistence <> 'u' and not exists (
            select from pg_partition_tree(c.oid) t where (select relpersistence from pg_class where oid = t.relid) = 'u'
          ) as durable,
          c.relkind in ('r', 'p') and not c.relhasrules and not row_security_active(c.oid) as bulk,
          a.attname, format_type(a.atttypid, null) as type, a.attnotnull,
          a.attidentity = 'a' or a.attgenerated <> '' as generated
        from pg_class c join pg_namespace n on n.oid = c.relnamespace join pg_attribute a on a.attrelid = c.oid
        where c.oid = coalesce(to_regclass(${quoted}), to_regclass(${folded})) and a.attnum > 0 and not a.attisdropped
        order by a.attnum`),
    );
    const [first] = found;
    if (!first) return undefined;
    const columns = found.map((column) => ({
      name: String(column.attname),
      type: String(column.type),
      nullable: !column.attnotnull,
      generated: column.generated === true,
    }));
    return { name: String(first.table), columns, bulkLoadable: first.bulk === true, durable: first.durable === true };
  }

  async widen(wanted: number): Promise<{ pool: number; server: number }> {
    const { isOurs, pool } = this.#clients;
    const { options, totalCount } = pool;
    if (isOurs) options.max = Math.max(options.max, wanted);
    const [server] = await this.read(FREE_CONNECTIONS);
    // Heartbeats need one of the application's connections.
    return { pool: options.max - (isOurs ? 0 : 1), server: Number(server?.free) + totalCount };
  }

  /** The tag lasts as long as the transaction, so a session that has gone on to other work is left alone. */
  async evict(tag: string): Promise<void> {
    const ending = this.compile(sql`
      select pg_terminate_backend(pid) from pg_stat_activity
      where starts_with(application_name, ${applicationName(tag)}) and datname = current_database()`);
    // An account that may not end the session has to wait for its locks.
    await settled(this.read(ending));
  }

  async close(): Promise<void> {
    if (this.#clients.isOurs) await Promise.all([this.#clients.pool.end(), this.#urgentClients.pool.end()]);
  }

  async #beginReading(): Promise<PostgresConnection> {
    return new PostgresConnection(this.#clients, await this.#clients.take(), BEGIN_READING);
  }
}

function applicationName(tag: string): string {
  return `batchwright ${tag}`;
}

/** The protocol counts a statement's values in 16 bits, and pg lets the count wrap. */
const MAX_VALUES = 65_535;

/** COPY where it gives what INSERT would, and INSERT elsewhere. */
function insertStatements(
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  onConflict = "",
): Statement[] {
  const target = `${table.name} (${columns.map(({ name }) => sql.id(name).render(String)).join(", ")})`;
  if (onConflict !== "") {
    const rows = unnested(columns, values);
    return [{ text: `insert into ${target} ${rows.render((n) => `$${n}`)}${onConflict}`, values: rows.values }];
  }
  const json = columns.map(isJson);
  // COPY writes over an identity column that INSERT protects.
  if (table.bulkLoadable && !columns.some((column) => column.generated)) {
    const fields = json.map((isJson) => ({ takesText: true, toText: (value: unknown) => toPostgres(value, isJson) }));
    return [{ text: `copy ${target} from stdin`, values: [], data: tabSeparated(values, fields) }];
  }
  const width = columns.length;
  const size = Math.floor(MAX_VALUES / width) * width;
  const statements: Statement[] = [];
  for (let start = 0; start < values.length; start += size) {
    const texts = values.slice(start, start + size).map((value, index) => toPostgres(value, json[index % width]));
    const slots = texts.map((_, index) => `${index % width > 0 ? "," : index > 0 ? "),(" : "("}$${index + 1}`);
    statements.push({ text: `insert into ${target} values ${slots.join("")})`, values: texts });
  }
  return statements;
}

/** A pg client whose queries run in the chunk's transaction, and cannot end it. Errors and rows are pg's own. */
function guardedClient(guard: Guard): object {
  const query = (given: string | QueryConfig, values?: unknown[], callback?: unknown): Promise<QueryResult> => {
    const config = typeof given === "string" ? { text: given } : given;
    if ("submit" in config || typeof values === "function" || callback !== undefined) {
      throw guard.refuse("tx.connection.query takes no callback, cursor or stream. Await its result.");
    }
    const statements = guard.vet(config.text);
    return guard.lend(async (native) => {
      const client = native as PoolClient;
      let result: QueryResult | undefined;
      for (const { text } of statements) {
        // The extended protocol takes one statement only, so none can hide behind another.
        const single = { ...config, text, queryMode: "extended" };
        result = await client.query(single, values).catch((error: unknown) => Promise.reject(reasonFor(client, error)));
      }
      return result as QueryResult;
    }, statements[0]?.recovers ?? false);
  };
  return { query, release: () => undefined };
}
