import { hash, randomBytes } from "node:crypto";
import type { Dialect } from "../../database/dialect.ts";
import { milliseconds, type Duration } from "../../values/duration.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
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

/**
 * The two columns that hold a claim, as SQL. A holder's name is 16 characters for its step, a dash, and a random end.
 * In a partition, 8 characters for the partitioned step and 3 for the execution come before that end.
 */
export class LockColumns {
  readonly columns: readonly Column[];
  readonly timeout: number;
  /** True of a row that somebody other than this step holds, who may be alive. */
  readonly isHeldElsewhere: Sql;
  /** True of a row that another partition of this step holds, in this execution. */
  readonly isHeldBySibling: Sql;
  readonly renew: Sql;
  readonly release: Sql;
  readonly #by: Sql;
  readonly #prefix: string;

  constructor(dialect: Dialect, table: Table, options: LockOptions, { key, parentKey, executionId }: StepIdentity) {
    const by = findColumn(table, options.lockedBy ?? "locked_by");
    const at = findColumn(table, options.lockedAt ?? "locked_at");
    this.#by = sql.id(by.name);
    const step = hash("sha256", key, "hex").slice(0, 16);
    const parent = parentKey && hash("sha256", parentKey, "hex").slice(0, 8);
    const execution = executionId.toString(36).padStart(3, "0").slice(-3);
    this.#prefix = parent ? `${step}-${parent}${execution}` : `${step}-`;
    this.columns = [by, at];
    this.timeout = timeoutOf(options);
    const isRecent = sql`${sql.id(at.name)} is not null and ${dialect.timeIn(at, 0)} >= ${dialect.clock(at, this.timeout)}`;
    const isOthers = sql`${this.#by} is not null and substr(${this.#by}, 1, 16) <> ${step}`;
    const hasSameParent = parent ? sql`(substr(${this.#by}, 18, 8) = ${parent})` : sql`(1 = 0)`;
    const isOfThisExecution = sql`substr(${this.#by}, 26, 3) = ${execution}`;
    // A partition of an earlier execution can commit nothing more, and may not run again until this one has ended.
    this.isHeldElsewhere = sql`(${isOthers} and ${isRecent} and (not ${hasSameParent} or ${isOfThisExecution}))`;
    this.isHeldBySibling = sql`(${isOthers} and ${hasSameParent} and ${isOfThisExecution})`;
    this.renew = sql`${sql.id(at.name)} = ${dialect.clock(at, 0)}`;
    this.release = sql`${this.#by} = null, ${sql.id(at.name)} = null`;
  }

  newHolder(): string {
    return (this.#prefix + randomBytes(9).toString("hex")).slice(0, 36);
  }

  heldByOneOf(holders: readonly string[]): Sql {
    return holders.length > 0 ? sql`(${this.#by} is not null and ${this.#by} in (${sql.join(holders)}))` : sql`(1 = 0)`;
  }

  /** As a condition or as an assignment. */
  heldBy(holder: string): Sql {
    return sql`${this.#by} = ${holder}`;
  }
}
