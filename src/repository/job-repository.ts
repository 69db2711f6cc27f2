import { openDatabase, type Database } from "../database/database.ts";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import type { RetryEvent } from "../domain/retry.ts";
import { sql } from "../domain/sql.ts";
import type { DatabaseReader } from "../domain/transaction.ts";
import { BatchError } from "../errors/errors.ts";
import { BusinessDatabases, requireRoom } from "./business-databases.ts";
import { installSchema, REPOSITORY_SCHEMA, type Installation } from "./schema/schema.ts";
import { DEFAULT_TABLE_PREFIX, parsePrefix, tablesIn, type Tables } from "./schema/tables.ts";

export interface RepositoryOptions {
  /** What the tables' names start with. Default `"BATCH_"`. On a server it may name a schema: `"ops.BATCH_"`. */
  readonly tablePrefix?: string | undefined;
  /** How long to wait out a deadlock, a busy database or a lost connection. Default 60 s, or 15 s when opening. */
  readonly retryFor?: Duration | undefined;
  /** False refuses a repository that is not there yet, and creates neither its file nor its tables. */
  readonly create?: boolean | undefined;
  /** False refuses tables of an earlier version, and leaves them as they are. */
  readonly upgrade?: boolean | undefined;
  /** Told of each such wait outside a chunk. */
  readonly onRetry?: ((event: RetryEvent) => void) | undefined;
}

/** The database in which instances, executions and checkpoints are kept. */
export interface JobRepository extends AsyncDisposable {
  /** Its URL, with an absolute path and without a password. */
  readonly location: string;
  /** For queries that change nothing. */
  readonly database: DatabaseReader;
  close(): Promise<void>;
}

/** What the repository's modules work with. */
export interface Store extends JobRepository {
  readonly id: string;
  readonly database: Database;
  readonly tables: Tables;
  readonly business: BusinessDatabases;
  /** The schema version that its tables had, if opening it has upgraded them. */
  readonly upgradedFrom: number | undefined;
  /** Those with which it is opened again. */
  readonly options: Omit<RepositoryOptions, "onRetry">;
  /** The arguments with which another thread opens the same repository. The URL may hold a password. A pool has none. */
  source(): [url: string, options: Store["options"]];
  /** Keeps the repository open until `work` has settled. */
  closeAfter(work: Promise<void>): void;
}

/** A database, or a transaction in it. */
export type Queryable = Pick<Database, "query">;

/**
 * Opens the repository at `sqlite:PATH`, `postgres://…` or `mysql://…`, or through the application's own pool of pg or
 * mysql2, which it leaves open. It creates its tables on first use.
 */
export async function openRepository(source: string | object, options: RepositoryOptions = {}): Promise<JobRepository> {
  const { tablePrefix = DEFAULT_TABLE_PREFIX, retryFor, onRetry, create = true } = options;
  const wanted = parsePrefix(tablePrefix);
  const patience = retryFor === undefined ? undefined : milliseconds(retryFor, "retryFor");
  return closeOnError(await openDatabase(source, { patience, onRetry, create }), async (database) => {
    if (typeof source !== "string") await requireRoom(database);
    const installation = await installSchema(database, REPOSITORY_SCHEMA, wanted, options);
    const business = new BusinessDatabases(source, database, wanted.prefix, { patience, onRetry });
    return storeIn(database, installation, business, { tablePrefix, retryFor, create: false });
  });
}

/** The repository whose tables have been found in `database`. Closing it closes that and the business databases. */
export function storeIn(
  database: Database,
  { id, namespace, upgradedFrom }: Installation,
  business: BusinessDatabases,
  options: Store["options"],
): Store {
  let closing: Promise<void> | undefined;
  let lastWork: Promise<unknown> = Promise.resolve();
  const close = (): Promise<void> =>
    (closing ??= lastWork.then(() => business.close()).finally(() => database.close()));
  return {
    id,
    location: database.driver.location,
    database,
    business,
    tables: tablesIn(namespace),
    upgradedFrom,
    options,
    source: () => [urlOf(business.source), options],
    closeAfter: (work) => void (lastWork = lastWork.then(() => settled(work))),
    close,
    [Symbol.asyncDispose]: close,
  };
}

function urlOf(source: string | object): string {
  if (typeof source === "string") return source;
  throw new BatchError(
    "INVALID_DATABASE_URL",
    "This repository was opened through a pool, which cannot be handed to a thread, another process or a queue. " +
      "Open it by its URL or, for a queue, set BATCHWRIGHT_QUEUE.",
  );
}

export function storeOf(repository: JobRepository): Store {
  if ("tables" in repository) return repository as Store;
  throw new TypeError("This is not a JobRepository. Get one with: await openRepository(url)");
}

/** Reads from the repository once, without waiting out an outage. */
export async function ping({ database: { driver }, tables }: Store): Promise<void> {
  await driver.read(driver.compile(sql`select version from ${tables.schema}`));
}
