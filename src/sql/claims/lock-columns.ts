import { createHash, randomBytes } from "node:crypto";
import { milliseconds, type Duration } from "../../domain/duration.ts";
import { JobDefinitionError } from "../../domain/errors.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, DialectName, Table } from "../../domain/transaction.ts";
import { clock, timeIn } from "../clock.ts";
import { findColumn } from "../columns.ts";

export interface LockOptions {
  /** The text column that names a row's holder, in up to 36 characters. Default `"locked_by"`. */
  readonly lockedBy?: string;
  /** The time column that says when the holder was last seen. Default `"locked_at"`. */
  readonly lockedAt?: string;
  /** How long after that a claim lapses. A step renews its own for as long as it lives. Default `"5m"`. */
  readonly timeout?: Duration;
}

export function timeoutOf({ timeout = "5m" }: LockOptions): number {
  const duration = milliseconds(timeout, "timeout");
  if (duration > 0) return duration;
  throw new JobDefinitionError("The timeout of a claim must be more than zero.");
}

/** The two columns that hold a claim, as SQL. A holder's name is its step's, then this reader's, then a batch's. */
export class LockColumns {
  readonly columns: readonly Column[];
  readonly timeout: number;
  /** True of a row that this reader holds. */
  readonly isOurs: Sql;
  /** True of a row that somebody holds who may be alive. An earlier reader of this step is not. */
  readonly isHeld: Sql;
  readonly renew: Sql;
  readonly release: Sql;
  readonly #by: Sql;
  readonly #reader: string;
  #batches = 0;

  constructor(dialect: DialectName, table: Table, options: LockOptions, { key }: StepIdentity) {
    const by = findColumn(table, options.lockedBy ?? "locked_by");
    const at = findColumn(table, options.lockedAt ?? "locked_at");
    const step = createHash("sha256").update(key).digest("hex").slice(0, 16);
    const startsWith = (name: string): Sql =>
      sql`substr(coalesce(${this.#by}, ''), 1, ${sql.raw(String(name.length))}) = ${name}`;
    this.#by = sql.id(by.name);
    this.#reader = `${step}-${randomBytes(5).toString("hex")}-`;
    this.columns = [by, at];
    this.timeout = timeoutOf(options);
    this.isOurs = startsWith(this.#reader);
    const isRecent = sql`${sql.id(at.name)} is not null and ${timeIn(dialect, at)} >= ${clock(dialect, at, this.timeout)}`;
    this.isHeld = sql`(${this.isOurs} or ${this.#by} is not null and ${isRecent} and not (${startsWith(step)}))`;
    this.renew = sql`${sql.id(at.name)} = ${clock(dialect, at)}`;
    this.release = sql`${this.#by} = null, ${sql.id(at.name)} = null`;
  }

  newHolder(): string {
    return this.#reader + (this.#batches++).toString(36);
  }

  /** As a condition or as an assignment. */
  heldBy(holder: string): Sql {
    return sql`${this.#by} = ${holder}`;
  }
}
