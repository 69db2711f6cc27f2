import type { Awaitable } from "../runtime/awaitable.ts";
import { BatchError, DatabaseError } from "../errors/errors.ts";
import { retryTransient, type RetryOptions } from "../domain/retry.ts";
import { sql, type Row, type Rows, type Sql, type SqlTag } from "../domain/sql.ts";
import type { Cursor, DatabaseReader, DialectName, Table } from "../domain/transaction.ts";
import { turnsOf } from "./cursor-turns.ts";
import { DatabaseTransaction, type TransactionOptions } from "./database-transaction.ts";
import type { Driver, ResultColumn } from "./driver.ts";
import { RowMeter } from "./rows.ts";
import { unwrapped } from "./wrapped-pools.ts";

export interface DatabaseOptions {
  /** For how many milliseconds a deadlock, a busy database or a lost connection is waited out. */
  readonly patience?: number | undefined;
  readonly onRetry?: RetryOptions["onRetry"];
  /** False refuses a SQLite file that is not there. */
  readonly create?: boolean | undefined;
  /** True neither makes a SQLite file nor changes its settings, for one in which nothing will be committed. */
  readonly leavesNoTrace?: boolean | undefined;
}

const DEFAULT_PATIENCE = 60_000;
/** Shorter, because a first connection that fails is as often a wrong URL as a server that is starting. */
const FIRST_CONNECTION_PATIENCE = 15_000;

/** Opens `sqlite:PATH`, `postgres://…` or `mysql://…`, or works through the application's own pool, which it leaves open. */
export async function openDatabase(source: string | object, options: DatabaseOptions = {}): Promise<Database> {
  const pool = typeof source === "string" ? undefined : unwrapped(source);
  const connect = await connector(pool ?? source, options);
  const driver = await retryTransient(connect, options.patience ?? FIRST_CONNECTION_PATIENCE, options);
  return new Database(driver, options, pool);
}

async function connector(source: string | object, options: DatabaseOptions): Promise<() => Awaitable<Driver>> {
  if (typeof source === "string" && source.startsWith("sqlite:")) {
    const { openSqlite } = await import("./sqlite/sqlite-driver.ts");
    return () => openSqlite(source, options);
  }
  if (typeof source === "string" ? /^postgres(ql)?:\/\//.test(source) : "idleCount" in source) {
    const { openPostgres } = await import("./postgres/postgres-driver.ts");
    return () => openPostgres(source);
  }
  if (typeof source === "string" ? /^(mysql|mariadb):\/\//.test(source) : "releaseConnection" in source) {
    const { openMysql } = await import("./mysql/mysql-driver.ts");
    return () => openMysql(source);
  }
  if (typeof source !== "string") throw new BatchError("INVALID_DATABASE_URL", "This is no pool of a known driver.");
  // The rest of an unknown URL may be anything, a password too, so only its scheme is shown.
  const scheme = /^[\w+.-]+:/.exec(source)?.[0];
  throw new BatchError(
    "INVALID_DATABASE_URL",
    `A database URL is sqlite:PATH, postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE, and this one ${scheme ? `starts with ${scheme}` : "has no scheme"}.`,
  );
}

export class Database implements DatabaseReader {
  readonly driver: Driver;
  readonly dialect: DialectName;
  readonly patience: number;
  readonly #retryOptions: RetryOptions;
  readonly #pool: object | undefined;

  /** `pool` is the application's, if the driver works through that. */
  constructor(driver: Driver, { patience = DEFAULT_PATIENCE, onRetry }: DatabaseOptions, pool?: object) {
    this.#pool = pool;
    this.driver = driver;
    this.dialect = driver.dialect;
    this.patience = patience;
    this.#retryOptions = { onRetry };
  }

  readonly sql: SqlTag = async (template, ...values) => this.query(sql(template, ...values));

  /** Runs a query that changes nothing. */
  async query<R = Row>(query: Sql): Promise<Rows<R>> {
    const statement = this.driver.compile(query);
    return (await this.#patiently(() => this.driver.read(statement))) as Rows<R>;
  }

  /** The same, for as many of its first rows as fit a batch. */
  page(query: Sql): Promise<{ rows: Row[]; meter: RowMeter }> {
    const statement = this.driver.compile(query);
    return this.#patiently(async () => {
      const meter = new RowMeter();
      return { rows: await this.driver.read({ ...statement, meter }), meter };
    });
  }

  cursor(query: Sql): Promise<Cursor> {
    const statement = this.driver.compile(query);
    const open = async (): Promise<Cursor> => this.driver.cursor(statement);
    return this.#patiently(() => (this.#pool ? turnsOf(this.#pool).take(this.driver, open) : open()));
  }

  /** The columns of a query's result, or none if every value comes whole on this database. */
  describe(query: Sql): Promise<ResultColumn[]> {
    return this.#patiently(() => this.driver.describe?.(this.driver.compile(query)) ?? []);
  }

  async table(name: string): Promise<Table> {
    const table = await this.#patiently(() => this.driver.table(name));
    if (table) return table;
    throw new DatabaseError("fatal", undefined, `There is no table "${name}" in ${this.driver.location}.`);
  }

  begin(options: TransactionOptions): DatabaseTransaction {
    return new DatabaseTransaction(this.driver, options);
  }

  /**
   * Runs `work` in a transaction and commits. After a passing fault it runs again, even if the commit's outcome is
   * unknown, so `work` must be safe to repeat.
   */
  transaction<T>(work: (tx: DatabaseTransaction) => Awaitable<T>, tag?: string): Promise<T> {
    return this.#patiently(() => this.transactionOnce(work, { tag }));
  }

  /** Runs statements in a transaction of their own, which is repeated in the same way. */
  execute(...statements: readonly Sql[]): Promise<void> {
    return this.transaction((tx) => statements.forEach((each) => tx.defer(each)));
  }

  async transactionOnce<T>(work: (tx: DatabaseTransaction) => Awaitable<T>, options: TransactionOptions): Promise<T> {
    const tx = this.begin({ ...options, brief: true });
    try {
      const result = await work(tx);
      await tx.commit();
      return result;
    } finally {
      await tx.rollback();
    }
  }

  async close(): Promise<void> {
    await this.driver.close();
  }

  #patiently<T>(work: () => Awaitable<T>): Promise<T> {
    return retryTransient(work, this.patience, this.#retryOptions);
  }
}
