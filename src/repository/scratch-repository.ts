import { Database, openDatabase, type DatabaseOptions } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import type { Footprint } from "../database/sandbox/footprint.ts";
import { Sandbox } from "../database/sandbox/sandbox.ts";
import { openScratchSqlite } from "../database/sqlite/sqlite-driver.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { codeOf, DryRunRefusedError } from "../errors/errors.ts";
import { closeOnError, settled } from "../runtime/awaitable.ts";
import { BusinessDatabases, type Target } from "./business-databases.ts";
import { storeIn, type RepositoryOptions, type Store } from "./job-repository.ts";
import { installSchema, REPOSITORY_SCHEMA } from "./schema/schema.ts";
import { DEFAULT_TABLE_PREFIX, parsePrefix, tablesIn } from "./schema/tables.ts";
import { milliseconds } from "../values/duration.ts";

/** A repository for one dry run, of which nothing is left when it is closed or its process dies. */
export interface ScratchRepository {
  /** Its steps work in sandboxes of the real databases, where they need none of our tables. */
  readonly store: Store;
  /** The real repository, to be read, if it has been set up. */
  readonly history: Store | undefined;
  /** It grows as databases are opened. */
  readonly sandboxes: readonly Sandbox[];
}

/** `source` is the real repository's, and so the database of the steps that name none. */
export async function openScratchRepository(
  source: DatabaseRef["source"],
  { tablePrefix = DEFAULT_TABLE_PREFIX, retryFor, onRetry }: RepositoryOptions,
): Promise<ScratchRepository> {
  const wanted = parsePrefix(tablePrefix);
  const patience = retryFor === undefined ? undefined : milliseconds(retryFor, "retryFor");
  const options = { patience, onRetry, leavesNoTrace: true };
  const scratch = new Database((await Sandbox.around(openScratchSqlite())).driver, options);
  return closeOnError(scratch, async () => {
    const own = await installSchema(scratch, REPOSITORY_SCHEMA, parsePrefix(DEFAULT_TABLE_PREFIX));
    const business = new SandboxedDatabases(source, { database: scratch, tables: tablesIn(own.namespace) }, options);
    const store = { ...storeIn(scratch, own, business, {}), source: noSource };
    return closeOnError(store, async () => {
      const real = await business.open(undefined);
      const found = await installSchema(real, REPOSITORY_SCHEMA, wanted, { create: false, upgrade: false }).catch(
        (error: unknown) => (codeOf(error) === "NO_REPOSITORY" ? undefined : Promise.reject(error as Error)),
      );
      return { store, history: found && storeIn(real, found, business, {}), sandboxes: business.sandboxes };
    });
  });
}

function noSource(): never {
  throw new DryRunRefusedError("A dry run's repository cannot be opened by another thread or process.");
}

/** All names of one database share a sandbox, since a second would neither see the first one's rows nor get past its locks. */
class SandboxedDatabases extends BusinessDatabases {
  readonly sandboxes: Sandbox[] = [];
  readonly #tables: Target["tables"];
  readonly #options: DatabaseOptions;
  readonly #footprints = new Set<Footprint>();
  readonly #bySource = new Map<DatabaseRef["source"], Promise<Database>>();
  readonly #byIdentity = new Map<string, Promise<Database>>();

  constructor(source: DatabaseRef["source"], scratch: Target, options: DatabaseOptions) {
    super(source, scratch.database, DEFAULT_TABLE_PREFIX, options);
    this.#tables = scratch.tables;
    this.#options = options;
  }

  override open({ source }: DatabaseRef | undefined = this): Promise<Database> {
    const opening = this.#bySource.get(source) ?? this.#open(source);
    this.#bySource.set(source, opening);
    return opening;
  }

  override async target(ref: DatabaseRef | undefined): Promise<Target> {
    return { database: await this.open(ref), tables: this.#tables, isSandbox: true };
  }

  override async close(): Promise<void> {
    await Promise.all([...this.#bySource.values()].map((each) => settled(each)));
    await Promise.all([...this.#byIdentity.values()].map((each) => settled(each.then((open) => open.close()))));
  }

  async #open(source: DatabaseRef["source"]): Promise<Database> {
    return closeOnError(await openDatabase(source, this.#options), async (real) => {
      const { file, location } = real.driver;
      // A file that is not there has no identity but its name.
      const identity = file === "" ? location : JSON.stringify(await real.query(dialectOf(real).identity));
      const known = this.#byIdentity.get(identity);
      if (known) return real.close().then(() => known);
      const opening = Sandbox.around(real.driver, this.#footprints).then((sandbox) => {
        this.sandboxes.push(sandbox);
        return new Database(sandbox.driver, this.#options);
      });
      this.#byIdentity.set(identity, opening);
      return opening;
    });
  }
}
