import { hash } from "node:crypto";
import type { Pool } from "mysql2";
import { sql, type Rows, type Sql } from "../../domain/sql.ts";
import type { Column, Cursor, Table } from "../../domain/transaction.ts";
import { BatchError, DatabaseError } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { redact } from "../../secrets/redact.ts";
import {
  frequent,
  statement,
  type BeginOptions,
  type Connection,
  type Driver,
  type ResultColumn,
  type Statement,
} from "../driver.ts";
import type { ItemLayout } from "../row-encoder.ts";
import type { SandboxRules } from "../sandbox/sandbox-rules.ts";
import { highestIds } from "../values.ts";
import { guardedConnection } from "./guarded-connection.ts";
import { MysqlConnection, type TransactionMode } from "./mysql-connection.ts";
import { Literal, render } from "./mysql-encoding.ts";
import { classify } from "./mysql-errors.ts";
import { insertStatements, itemStatements } from "./mysql-insert.ts";
import { altersSession, codeOf, parseScript } from "./mysql-script.ts";
import { MysqlCursor, type Session } from "./session.ts";
import { Sessions, type Server } from "./sessions.ts";

/** A pool of mysql2, or of mysql2/promise. */
type MysqlPool = Pool | { readonly pool: Pool };

/** The option of a URL that accepts a server which does not make its commits durable. */
const LAX_OPTION = "allowLostCommits";

/** Opens a URL, or borrows connections from the application's pool, which it leaves open. */
export async function openMysql(source: string | object): Promise<Driver> {
  // `openDatabase` has seen that an object is a pool of mysql2's.
  const pools = typeof source === "string" ? ownPools(source) : borrow(source as MysqlPool);
  const { location, allowsLax, sessions, urgentSessions } = pools;
  try {
    const server = await sessions.describeServer();
    if (server.laxSetting === undefined || allowsLax) return new MysqlDriver(pools, server);
    const message =
      `The server's ${server.laxSetting} is not 1, so a power cut can undo commits that files and other databases ` +
      `already depend on. Set it to 1, or accept that by connecting with a URL that has ?${LAX_OPTION}=true.`;
    throw new DatabaseError("fatal", undefined, `Cannot use ${location}: ${message}`);
  } catch (error) {
    await Promise.all([sessions.close(), urgentSessions.close()]);
    throw classify(error, `Cannot connect to ${location}: `);
  }
}

interface Pools {
  readonly location: string;
  readonly allowsLax: boolean;
  readonly sessions: Sessions;
  readonly urgentSessions: Sessions;
}

function ownPools(text: string): Pools {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // An @ after the host ends a password that held an unescaped slash, and the "host" is then the user's name.
  if (!url || url.pathname.length < 2 || url.pathname.includes("@") || url.hash !== "") {
    const message =
      "A MySQL URL is mysql://USER:PASSWORD@HOST:PORT/DATABASE, with %-escapes for signs in the password.";
    throw new BatchError("INVALID_DATABASE_URL", message);
  }
  const allowsLax = url.searchParams.get(LAX_OPTION) === "true";
  url.searchParams.delete(LAX_OPTION);
  // The options may hold secrets of any name, such as a private key and its passphrase.
  const location = redact(url.href.replace(url.search, ""));
  return { location, allowsLax, sessions: new Sessions(url), urgentSessions: new Sessions(url, 2) };
}

function borrow(given: MysqlPool): Pools {
  const sessions = new Sessions("pool" in given ? given.pool : given);
  return { location: "the application's MySQL pool", allowsLax: false, sessions, urgentSessions: sessions };
}

/** After so many idle seconds the server ends a brief transaction, with its session. */
const BRIEF = { wait_timeout: "10" };

/** The protocol's number for that type. */
const FLOAT = 4;

class MysqlDriver implements Driver {
  readonly dialect = "mysql";
  readonly location: string;
  readonly now = sql`utc_timestamp(6)`;
  readonly checkDeferred = [];
  readonly classify = classify;
  readonly parse = parseScript;
  readonly guardedConnection = guardedConnection;
  readonly #server: Server;
  readonly #sessions: Sessions;
  readonly #urgentSessions: Sessions;

  constructor({ location, sessions, urgentSessions }: Pools, server: Server) {
    this.location = location;
    this.#server = server;
    this.#sessions = sessions;
    this.#urgentSessions = urgentSessions;
  }

  compile({ backticked, values }: Sql): Statement {
    return { text: backticked.join("?"), values: values.map((value) => new Literal(value)) };
  }

  insert(table: Table, columns: readonly Column[], values: readonly unknown[], onConflict = ""): Statement[] {
    const advances = highestIds(columns, values).map(({ sequence, id }) => frequent(`do setval(${sequence}, ${id})`));
    return [...insertStatements(table, columns, values, this.#server, onConflict), ...advances];
  }

  insertItems(table: Table, layout: ItemLayout, items: readonly object[]): Statement[] | undefined {
    return itemStatements(table, layout, items, this.#server);
  }

  begin(options: BeginOptions): Promise<Connection> {
    return this.#begin(options.brief || options.bare ? "plain" : "guarded", options);
  }

  read(query: Statement): Promise<Rows> {
    return this.#rolledBack("reading", {}, (connection) => {
      if (altersSession(codeOf(query.text))) connection.discard();
      return connection.run([query]);
    });
  }

  describe(query: Statement): Promise<ResultColumn[]> {
    return this.#rolledBack("reading", {}, async (connection) => {
      await connection.run([]);
      const [, fields = []] = await connection.call("query", { sql: render(query), namedPlaceholders: false });
      return fields.map(({ name, columnType }) => ({ name, isShortened: columnType === FLOAT }));
    }).catch((error: unknown) => Promise.reject(classify(error)));
  }

  async sandboxRules(): Promise<SandboxRules> {
    return (await import("./mysql-sandbox.ts")).mysqlSandbox(this);
  }

  async widen(wanted: number): Promise<{ pool: number; server: number }> {
    const [server] = await this.read(statement("select @@max_connections as most"));
    return { pool: this.#sessions.widen(wanted), server: Number(server?.most) };
  }

  async cursor(query: Statement): Promise<Cursor> {
    let session: Session | undefined;
    try {
      const entered = await this.#sessions.enter(this.#server, this.#server.cursorSettings, []);
      session = entered.session;
      if (entered.opening !== undefined) await session.send(entered.opening);
      await session.send("start transaction read only");
      return new MysqlCursor(session, render(query));
    } catch (error) {
      session?.destroy();
      throw classify(error, `Cannot connect to ${this.location}: `);
    }
  }

  async table(name: string): Promise<Table | undefined> {
    const names = name.split(".");
    const [table, schema = sql`database()`] = names.toReversed();
    const isIt = sql`table_schema = ${schema} and table_name = ${table}`;
    const found = await this.read(
      this.compile(sql`
        select column_name as name, data_type as type, is_nullable as nullable, generation_expression as expression,
          extra as extra, column_type as declared, column_default as fallback,
          coalesce(datetime_precision, numeric_scale, numeric_precision) as size, (
          select e.transactions from information_schema.tables t join information_schema.engines e using (engine)
          where ${isIt}) as transactions, (
          select count(*) from information_schema.triggers
          where event_object_schema = ${schema} and event_object_table = ${table}) as triggers
        from information_schema.columns where ${isIt} order by ordinal_position`),
    );
    const [first] = found;
    if (!first || names.length > 2) return undefined;
    const columns = found.map((column) => ({
      name: String(column.name),
      type: String(column.type),
      nullable: column.nullable === "YES",
      invisible: /\bINVISIBLE\b/i.test(String(column.extra)),
      generated: Boolean(column.expression),
      size: /^(decimal|bit|time|datetime|timestamp)$/.test(String(column.type)) ? Number(column.size) : undefined,
      refusesEmpty: /^(uuid|inet\d|enum(?!.*[(,]''[,)]))/.test(String(column.declared)),
      sequence: /^nextval\((`[^`]+`\.`[^`]+`)\)$/.exec(String(column.fallback))?.[1],
    }));
    const quoted = sql.id(...names).backticked.join("");
    // A view has no engine. A trigger would run under the IGNORE that LOAD DATA LOCAL implies.
    const bulkLoadable = first.transactions === "YES" && first.triggers === 0;
    return { name: quoted, columns, bulkLoadable, durable: first.transactions !== "NO" };
  }

  /** A session holds its tag's locks as long as its transaction, so one that has gone on to other work is left alone. */
  async evict(tag: string): Promise<void> {
    const holders = `
      select id as id from information_schema.processlist
      where db = database() and is_used_lock(${lockName(tag, "id")}) = id`;
    // An account that may not end the session has to wait for its locks.
    const sessions = await this.read(statement(holders)).catch(() => []);
    for (const { id } of sessions) await settled(this.read(statement(`kill ${Number(id)}`)));
  }

  async close(): Promise<void> {
    await Promise.all([this.#sessions.close(), this.#urgentSessions.close()]);
  }

  async #begin(mode: TransactionMode, options: BeginOptions): Promise<MysqlConnection> {
    const { tag, brief, urgent, schemaFence, isolation } = options;
    const stricter = isolation && { [this.#server.isolationVariable]: `'${isolation.replace(" ", "-")}'` };
    const words = tag?.split(" ") ?? [];
    const locks = words.map((_, index) => lockName(words.slice(0, index + 1).join(" "), "connection_id()"));
    const whileFenced = schemaFence && (<T>(work: () => Promise<T>) => this.#whileFenced(tag, schemaFence, work));
    try {
      const sessions = urgent ? this.#urgentSessions : this.#sessions;
      const { session, opening, leave } = await sessions.enter(
        this.#server,
        { ...(brief && BRIEF), ...stricter },
        locks,
      );
      const connection = new MysqlConnection(session, { mode, server: this.#server, leave, whileFenced });
      connection.begin(opening);
      return connection;
    } catch (error) {
      throw classify(error, `Cannot connect to ${this.location}: `);
    }
  }

  /** A second transaction holds the checkpoint's row. A successor waits for it, or evicts it along with the first. */
  #whileFenced<T>(tag: string | undefined, fence: Statement, work: () => Promise<T>): Promise<T> {
    return this.#rolledBack("plain", { tag }, (holder) => holder.run([fence]).then(() => work()));
  }

  async #rolledBack<T>(
    mode: TransactionMode,
    options: BeginOptions,
    work: (c: MysqlConnection) => Promise<T>,
  ): Promise<T> {
    const connection = await this.#begin(mode, options);
    try {
      return await work(connection);
    } finally {
      await connection.rollback(false);
    }
  }
}

/**
 * A session has no name that others can read, so it is tagged by holding a named lock for each of the tag's leading
 * words. A lock has one holder, so its name ends in the session's id.
 */
function lockName(tag: string, sessionId: string): string {
  return `concat('batchwright ${hash("sha256", tag, "hex").slice(0, 24)} ', ${sessionId})`;
}
