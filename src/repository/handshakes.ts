import type { Database } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import { storable } from "../domain/failure.ts";
import type { InputContent } from "../domain/inputs.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import type { Store } from "./job-repository.ts";
import { SHORT_TEXT } from "./rows.ts";

/** What a manager has written in its databases. A copy that was made before has another token or a lower beat. */
export interface Mark {
  readonly key: string;
  readonly token: string;
  readonly beat: number;
}

/** A database that is read, as the process on `host` has found it. */
export type SourceTerms = Readonly<Record<"location" | "identity" | "host", string>>;

/** The databases that environment variables name, by the variable. */
export type Settings = Readonly<Record<string, SourceTerms>>;

export type FileTerms = Omit<InputContent, "digest"> & { readonly digest: string | undefined };

/** The databases that a worker must have for one step or partition. What is left out is not compared. */
export interface DatabaseTerms {
  /** The place of the database that it writes to. */
  readonly target?: number | undefined;
  /** The databases that its reader names. A source may be read-only, so it says what it is in place of being marked. */
  readonly sources?: readonly SourceTerms[] | undefined;
}

/** What a queued launch was asked to work on. */
export interface RequestTerms {
  /** What `enqueue` has written in the steps' business databases. */
  readonly mark: Mark;
  /** The repository in which it was queued. A copy of that has a copy of the launch. */
  readonly repository: SourceTerms;
  readonly settings: Settings;
  /** By the step's name. */
  readonly steps: Readonly<Record<string, DatabaseTerms>>;
  /** The input files that parameters name. */
  readonly files: readonly (FileTerms & Readonly<Record<"path" | "place" | "host", string>>)[];
}

/** One of a manager's databases. The repository is place 0. */
export interface MarkedDatabase {
  readonly place: number;
  readonly database: Database;
  readonly table: Sql;
}

/** Numbers the databases that `targets` name, and gives them the table for marks. The repository comes last. */
export async function placesOf(
  store: Store,
  targets: readonly (DatabaseRef | undefined)[],
): Promise<{ databases: MarkedDatabase[]; placeOf: (target: DatabaseRef | undefined) => number }> {
  const business = new Map<DatabaseRef["source"] | undefined, MarkedDatabase>();
  for (const [source, ref] of new Map(targets.map((each) => [each?.source, each]))) {
    const target = await store.business.target(ref);
    if (target)
      business.set(source, { place: business.size + 1, database: target.database, table: target.tables.mark });
  }
  return {
    databases: [...business.values(), { place: 0, database: store.database, table: store.tables.mark }],
    placeOf: (target) => business.get(target?.source)?.place ?? 0,
  };
}

/** The mark in the repository is purged with `instanceId`. */
export async function writeMark(
  databases: readonly MarkedDatabase[],
  { key, token, beat }: Mark,
  instanceId: number | null = null,
): Promise<void> {
  for (const { place, database, table } of databases) {
    await database.execute(sql`
      insert into ${table} (handshake_key, place, token, beat, job_instance_id)
      values (${key}, ${place}, ${token}, ${beat}, ${place === 0 ? instanceId : null})
      ${dialectOf(database).onConflict([sql`handshake_key`, sql`place`], [sql`token`, sql`beat`])}`);
  }
}

/** The beat that a mark has in `database`, if that is the manager's `place`. It creates nothing there. */
export async function findBeat(
  store: Store,
  database: Database,
  place: number,
  mark: Mark,
): Promise<number | undefined> {
  const table = await marksIn(store, database);
  if (!table) return undefined;
  const [row] = await database.query<{ beat: number }>(sql`
    select beat as beat from ${table} where ${isMark(mark)} and place = ${place}`);
  return row && Number(row.beat);
}

export async function eraseMark(store: Store, database: Database, mark: Mark): Promise<void> {
  const table = await marksIn(store, database);
  if (table) await database.execute(sql`delete from ${table} where ${isMark(mark)}`);
}

async function marksIn(store: Store, database: Database): Promise<Sql | undefined> {
  return database === store.database ? store.tables.mark : store.business.marksIn(database);
}

function isMark({ key, token }: Mark): Sql {
  return sql`handshake_key = ${key} and token = ${token}`;
}

const ROWS_PER_INSERT = 200;

/** The terms of each share of one step's work, by the share's number, and the last refusal of each. */
export class TermsRecord<Terms> {
  readonly #database: Database;
  readonly #table: Sql;
  readonly #key: string;

  constructor({ database, tables }: Store, key: string) {
    this.#database = database;
    this.#table = tables.terms;
    this.#key = key;
  }

  /** Stores terms in place of the shares' earlier ones, and forgets their refusals. */
  async put(instanceId: number, terms: ReadonlyMap<number, Terms>): Promise<void> {
    const rows = [...terms].map(
      ([share, each]) => sql`(${this.#key}, ${share}, ${instanceId}, ${JSON.stringify(each)}, null)`,
    );
    for (let from = 0; from < rows.length; from += ROWS_PER_INSERT) {
      await this.#database.execute(sql`
        insert into ${this.#table} (handshake_key, share_number, job_instance_id, terms, refusal)
        values ${sql.join(rows.slice(from, from + ROWS_PER_INSERT))}
        ${dialectOf(this.#database).onConflict([sql`handshake_key`, sql`share_number`], [sql`terms`, sql`refusal`])}`);
    }
  }

  async get(share: number): Promise<Terms | undefined> {
    const [row] = await this.#database.query<{ terms: string }>(sql`
      select terms as terms from ${this.#table} where handshake_key = ${this.#key} and share_number = ${share}`);
    return row && (JSON.parse(row.terms) as Terms);
  }

  /** How many shares have terms. */
  async size(): Promise<number> {
    const [row] = await this.#database.query<{ size: number }>(sql`
      select count(*) as size from ${this.#table} where handshake_key = ${this.#key}`);
    return Number(row?.size);
  }

  refuse(share: number, why: string): Promise<void> {
    return this.#database.execute(sql`
      update ${this.#table} set refusal = ${storable(why, SHORT_TEXT)}
      where handshake_key = ${this.#key} and share_number = ${share} and refusal is null`);
  }

  refusals(): Promise<{ share: number; why: string }[]> {
    return this.#database.query(sql`
      select share_number as "share", refusal as why from ${this.#table}
      where handshake_key = ${this.#key} and refusal is not null order by share_number`);
  }

  clear(): Promise<void> {
    return this.#database.execute(sql`delete from ${this.#table} where handshake_key = ${this.#key}`);
  }
}
