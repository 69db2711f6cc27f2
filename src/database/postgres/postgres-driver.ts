import type { Pool } from "pg";
import { sql, type Rows, type Sql } from "../../domain/sql.ts";
import type { Column, Cursor, Table } from "../../domain/transaction.ts";
import { BatchError, DatabaseError } from "../../errors/errors.ts";
import { after, closeOnError, settled, type Awaitable } from "../../runtime/awaitable.ts";
import { redact } from "../../secrets/redact.ts";
import { frequent, statement, type BeginOptions, type Connection, type Driver, type Statement } from "../driver.ts";
import type { ItemLayout } from "../row-encoder.ts";
import type { SandboxRules } from "../sandbox/sandbox-rules.ts";
import { definitionCheck, definitionOf, takesPieces } from "./copy-pieces.ts";
import { guardedClient } from "./guarded-client.ts";
import { classify, loadPg } from "./pg.ts";
import { openCursor, PostgresConnection } from "./postgres-connection.ts";
import { toPostgres } from "./postgres-encoding.ts";
import { insertStatements, itemStatements, MAX_VALUES, type TableFacts } from "./postgres-insert.ts";
import { altersSession, parseScript } from "./postgres-script.ts";
import { advanceSequences, checkSequences } from "./postgres-sequences.ts";
import { partsOf, partsQuery } from "./type-parts.ts";
import { baseOf } from "./user-types.ts";
import { ClientSource, DURABLE } from "./session.ts";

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

/** The sequence of the column `a`, if it is an identity or defaults to just `nextval`. */
const SEQUENCE = sql`
    select coalesce(
      case when a.attidentity <> '' then pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)::regclass end, (
      select p.refobjid::regclass from pg_attrdef d
        join pg_depend p on p.classid = 'pg_attrdef'::regclass and p.objid = d.oid and p.refclassid = 'pg_class'::regclass
      where d.adrelid = a.attrelid and d.adnum = a.attnum
        and pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', p.refobjid::regclass) limit 1)) as sequence offset 0`;

/** Of the type `base`: by its category, a composite, enum, geometric, network, numeric, range or interval type. */
const REFUSES_EMPTY = sql`
  select (typcategory in ('C', 'E', 'G', 'I', 'N', 'R', 'T') or typname in ('uuid', 'macaddr', 'macaddr8'))
    and not exists (select from pg_enum where enumtypid = base and enumlabel = '')
  from pg_type where oid = base`;

/** The last number in a type such as `numeric(12,2)`, `timestamp(3)` or `bit(8)`. A time has six digits by default. */
function sizeOf(declared: string): number | undefined {
  const size = /^(?:numeric\(\d+,|(?:bit|time|timestamp)\()(\d+)\)/.exec(declared)?.[1];
  if (size !== undefined) return Number(size);
  return /^time(stamp)? with/.test(declared) ? 6 : undefined;
}

/**
 * Whether no row of table `c` can have a null in column `a`. NOT NULL does not bind the rows that were there before it was
 * added as NOT VALID (from version 18), nor those of a foreign table or of a table that inherits from this one.
 */
const IS_NEVER_NULL = sql`
  a.attnotnull and c.relkind <> 'f' and not (c.relkind = 'r' and c.relhassubclass) and not exists (
    select from pg_constraint where conrelid = c.oid and contype = 'n' and conkey[1] = a.attnum and not convalidated)`;

class PostgresDriver implements Driver {
  readonly dialect = "postgres";
  readonly location: string;
  readonly now = sql`(clock_timestamp() at time zone 'UTC')`;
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
  readonly #facts = new WeakMap<Table, TableFacts>();
  /** The definitions that have failed their check. A transaction that alters a table would be given the old one again. */
  readonly #altered = new Set<string>();

  constructor(source: string | Pool) {
    const pg = loadPg();
    const pool =
      (url: string) =>
      (max: number): Pool =>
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
    this.#clients = new ClientSource(isOurs ? pool(source) : source, 10, this.location);
    this.#urgentClients = isOurs ? new ClientSource(pool(source), 1, this.location) : this.#clients;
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

  insert(table: Table, columns: readonly Column[], values: readonly unknown[], onConflict = ""): Statement[] {
    const inserts = insertStatements(table, columns, values, onConflict, this.#facts.get(table));
    return [
      ...checkSequences(table, columns, values, onConflict !== ""),
      ...inserts,
      ...advanceSequences(columns, values),
    ];
  }

  insertItems(table: Table, layout: ItemLayout, items: readonly object[]): Statement[] | undefined {
    return itemStatements(table, layout, items, this.#facts.get(table));
  }

  begin({ tag, brief, urgent, bare, isolation }: BeginOptions): Awaitable<Connection> {
    const clients = urgent ? this.#urgentClients : this.#clients;
    return after(clients.take(), (session) => {
      const opening =
        bare && session.hasOurDefaults ? [] : [isolation ? frequent(`begin isolation level ${isolation}`) : BEGIN];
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

  async table(name: string, read: Driver["read"] = (query) => this.read(query)): Promise<Table | undefined> {
    const quoted = sql.id(...name.split(".")).render(String);
    const folded = /^[a-z_]\w*(\.[a-z_]\w*)?$/i.test(name) ? name : quoted;
    const id = sql`coalesce(to_regclass(${quoted}), to_regclass(${folded}))`;
    // With a join to the partition tree, the planner would read all of pg_class.
    const found = await read(
      this.compile(sql`
        select format('%I.%I', n.nspname, c.relname) as "table",
          c.relpersistence <> 'u' and not exists (
            select from pg_partition_tree(c.oid) t where (select relpersistence from pg_class where oid = t.relid) = 'u'
          ) as durable,
          c.relkind in ('r', 'p') and not c.relhasrules and not row_security_active(c.oid) as bulk,
          ${takesPieces(id)} as takes_pieces, ${definitionOf(id)} as definition,
          ${IS_NEVER_NULL} as attnotnull, case when depth = 0 then base end as type_id,
          a.attname, a.attgenerated <> '' as generated, a.attidentity, format_type(base, modifier) as declared,
          case when depth > 1 then format_type(a.atttypid, null) else format_type(base, null) || repeat('[]', depth) end as type,
          sequence::text, not has_sequence_privilege(sequence, 'usage, select') as hides_sequence,
          (${REFUSES_EMPTY}) as refuses_empty,
          a.atttypid, format_type(a.atttypid, null) as named,
          depth > 0 or (select typtype in ('c', 'r', 'm') from pg_type where oid = base) as has_parts
        from pg_class c join pg_namespace n on n.oid = c.relnamespace join pg_attribute a on a.attrelid = c.oid,
          lateral (${baseOf(sql`a.atttypid`, sql`a.atttypmod`)}) made, lateral (${SEQUENCE}) drawn
        where c.oid = ${id} and a.attnum > 0 and not a.attisdropped
        order by a.attnum`),
    );
    const [first] = found;
    if (!first) return undefined;
    const nested = found.filter((column) => column.has_parts).map((column) => Number(column.atttypid));
    const edges = nested.length > 0 ? await read(this.compile(partsQuery(nested))) : [];
    const columns = found.map((column) => ({
      name: String(column.attname),
      type: String(column.type),
      nullable: !column.attnotnull,
      generated: column.generated === true,
      ...(column.attidentity === "a" && { isAlwaysIdentity: true }),
      size: sizeOf(String(column.declared)),
      refusesEmpty: column.refuses_empty === true,
      sequence: (column.sequence as string | null) ?? undefined,
      hidesSequence: column.hides_sequence === true,
      parts: partsOf(String(column.named), edges),
    }));
    const table = {
      name: String(first.table),
      columns,
      bulkLoadable: first.bulk === true,
      durable: first.durable === true,
    };
    const types = new Map(columns.map((column, at) => [column, Number(found[at]?.type_id)]));
    const facts: TableFacts = { types, check: undefined };
    if (first.takes_pieces) this.#allowPieces(facts, table.name, String(first.definition));
    this.#facts.set(table, facts);
    return table;
  }

  /** A failed check passes as a deadlock does: the transaction is repeated, and its rows then go as text in one COPY. */
  #allowPieces(facts: TableFacts, name: string, definition: string): void {
    if (this.#altered.has(name + definition)) return;
    facts.check = definitionCheck(name, definition, () => {
      this.#altered.add(name + definition);
      facts.check = undefined;
      return new DatabaseError("conflict", undefined, `Table ${name} was altered while it was being loaded.`);
    });
  }

  async sandboxRules(): Promise<SandboxRules> {
    return (await import("./postgres-sandbox.ts")).postgresSandbox(this);
  }

  async widen(wanted: number): Promise<{ pool: number; server: number }> {
    const [server] = await this.read(FREE_CONNECTIONS);
    const { size, open } = this.#clients.widen(wanted);
    // Heartbeats need one of the application's connections.
    return { pool: size - (this.#clients.isOurs ? 0 : 1), server: Number(server?.free) + open };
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
    await Promise.all([this.#clients.close(), this.#urgentClients.close()]);
  }

  async #beginReading(): Promise<PostgresConnection> {
    return new PostgresConnection(this.#clients, await this.#clients.take(), BEGIN_READING);
  }
}

function applicationName(tag: string): string {
  return `batchwright ${tag}`;
}
