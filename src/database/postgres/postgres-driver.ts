import type { Pool, PoolClient } from "pg";
import { settled } from "../../domain/awaitable.ts";
import { DatabaseError } from "../../domain/errors.ts";
import { redact } from "../../domain/redact.ts";
import { sql, type Rows, type Sql } from "../../domain/sql.ts";
import type { Cursor, Table } from "../../domain/transaction.ts";
import { frequent, statement, type BeginOptions, type Connection, type Driver, type Statement } from "../driver.ts";
import { Flight, type Session } from "./flight.ts";
import { loadPg } from "./pg.ts";
import { PostgresConnection } from "./postgres-connection.ts";
import { openCursor } from "./postgres-cursor.ts";
import { decoders, type Decoder } from "./postgres-decoding.ts";
import { insertStatements, MAX_VALUES, toPostgres } from "./postgres-encoding.ts";
import { classify } from "./postgres-errors.ts";

export async function openPostgres(source: string | object): Promise<Driver> {
  // `openDatabase` has seen that an object is a pool of pg's.
  const driver = new PostgresDriver(source as string | Pool);
  try {
    await driver.connect();
    return driver;
  } catch (error) {
    await driver.close();
    throw error;
  }
}

const BEGIN = frequent("begin isolation level read committed");
/** A look-up may need a lock that the caller's own transaction holds, and must not wait for that for ever. */
const BEGIN_READING = ["begin isolation level read committed read only", "set local lock_timeout = '3s'"].map(frequent);
const TAG = frequent("select set_config('application_name', $1, true)");
const BRIEF = frequent("set local idle_in_transaction_session_timeout = '10s'");
const DURABLE = frequent("set local synchronous_commit = on");

/** The settings that it changes are ones that PgBouncer carries from one server session to the next. */
const GREETING = statement(`
  select pg_backend_pid() as pid, current_setting('synchronous_commit') = 'off' as lax, set_config('datestyle', 'ISO', false)`);

const FREE_CONNECTIONS = statement(`
  select current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int - count(*) as free
  from pg_stat_activity where datid is not null`);

interface ClientState extends Session {
  /** Whether the server's default would acknowledge a commit before it is on disk. */
  readonly lax: boolean;
}

class PostgresDriver implements Driver {
  readonly dialect = "postgres";
  readonly location: string;
  readonly now = sql`(clock_timestamp() at time zone 'UTC')`;
  readonly insert = insertStatements;
  readonly classify = classify;
  // Rolling the savepoint back defers the constraints again.
  readonly checkDeferred = [
    "savepoint batchwright_check",
    "set constraints all immediate",
    "rollback to savepoint batchwright_check",
    "release savepoint batchwright_check",
  ].map(frequent);
  readonly #pool: Pool;
  readonly #urgentPool: Pool;
  readonly #decoders: ReadonlyMap<number, Decoder>;
  readonly #states = new WeakMap<PoolClient, ClientState>();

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
      }).on("error", ignore);
    this.location = typeof source === "string" ? redact(source) : "the application's PostgreSQL pool";
    this.#pool = typeof source === "string" ? pool(source, 10) : source;
    this.#urgentPool = typeof source === "string" ? pool(source, 1) : source;
    this.#decoders = decoders(pg);
  }

  async connect(): Promise<void> {
    (await this.#checkOut(this.#pool)).release();
  }

  compile(query: Sql): Statement {
    if (query.values.length > MAX_VALUES) {
      const message = `A statement may bind ${MAX_VALUES} values, and this one binds ${query.values.length}.`;
      throw new DatabaseError("fatal", undefined, message);
    }
    return { text: query.render((n) => `$${n}`), values: query.values.map((value) => toPostgres(value)) };
  }

  async begin({ tag, brief, urgent, bare }: BeginOptions): Promise<Connection> {
    const client = await this.#checkOut(urgent ? this.#urgentPool : this.#pool);
    const state = this.#states.get(client) as ClientState;
    const opening = [BEGIN];
    if (state.lax) opening.push(DURABLE);
    // A few short statements arrive whole or not at all, so they cannot stall and need no tag.
    if (brief && !bare) opening.push(BRIEF);
    if (tag !== undefined && !bare) opening.push({ ...TAG, values: [applicationName(tag)] });
    return new PostgresConnection(client, state, opening);
  }

  async read(query: Statement): Promise<Rows> {
    const connection = await this.#beginReading();
    try {
      return await connection.commit([{ ...query, long: true }]);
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
    const found = await this.read(
      this.compile(sql`
        select format('%I.%I', n.nspname, c.relname) as "table", c.relpersistence <> 'u' as durable,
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
    const { options, totalCount } = this.#pool;
    const isOurs = this.#pool !== this.#urgentPool;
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
    const isOurs = this.#pool !== this.#urgentPool;
    if (isOurs) await Promise.all([this.#pool.end(), this.#urgentPool.end()]);
  }

  async #beginReading(): Promise<Connection> {
    const client = await this.#checkOut(this.#pool);
    return new PostgresConnection(client, this.#states.get(client) as ClientState, BEGIN_READING);
  }

  async #checkOut(pool: Pool): Promise<PoolClient> {
    let client: PoolClient | undefined;
    try {
      client = await pool.connect();
      if (!this.#states.has(client)) await this.#greet(client);
      return client;
    } catch (error) {
      client?.release(true);
      throw classify(error, `Cannot connect to ${this.location}: `);
    }
  }

  async #greet(client: PoolClient): Promise<void> {
    // Without a listener, a connection lost between two queries is an uncaught exception. The next query reports it.
    client.off("error", ignore).on("error", ignore);
    const landing = await new Flight(client, { decoders: this.#decoders, prepared: undefined }).complete([GREETING], 0);
    if ("error" in landing) throw landing.error;
    const [facts] = landing.rows;
    // A pooler hands out a process id of its own making.
    const isDirect = "processID" in client && client.processID === facts?.pid;
    this.#states.set(client, {
      decoders: this.#decoders,
      prepared: isDirect ? new Map() : undefined,
      lax: facts?.lax === true,
    });
  }
}

function applicationName(tag: string): string {
  return `batchwright ${tag}`;
}

function ignore(): void {}
