import { hash } from "node:crypto";
import { itemToJson } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import { Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { notesOf } from "../../item/reader-notes.ts";
import { refuseResume } from "../../item/resume-checks.ts";
import { isRepositoryDatabase } from "../../repository/history/reject-reader.ts";
import { locationOf } from "../partitions/restriction.ts";

/** What a position belongs to, as digests. Release 0.1.0 stored none. */
export interface Binding {
  readonly rows: string;
  readonly database: string;
  readonly times?: Times;
}

/** The times among a query's bound values, and when they were first used. */
interface Times {
  readonly values: readonly unknown[];
  readonly since: number;
}

/** Which rows a reader gives: a table with its filter, or a query. */
export interface RowChoice {
  readonly table?: string | undefined;
  readonly sql: Sql | undefined;
}

/**
 * The same for the same rows, however the SQL is laid out. It leaves times to {@link withFirstTimes}.
 */
export function sourceName({ table, sql }: RowChoice): string {
  return digest([table, textOf(sql), valuesOf(sql).map((value) => (isTime(value) ? "a time" : value))]);
}

/** Tells the snapshot of these rows from any other, even from one that differs only in a time. */
export function snapshotName({ table, sql }: RowChoice): string {
  return digest([table, textOf(sql), valuesOf(sql)]);
}

/**
 * A job that works a time out from the clock has a new one at each launch, and must still resume. So it goes on with
 * the times that it began with, as an uninterrupted run would. A change that no clock explains is left for `bind`.
 */
export function withFirstTimes(query: Sql, stored: Binding | undefined, scope: StepScope): Sql {
  const times = stored ? stored.times : notedTimes(query, scope);
  if (!times) return query;
  const { values: first, since } = times;
  const shifts = query.values.filter(isTime).map((time, at) => millisecondsOf(time) - millisecondsOf(first[at]));
  if (shifts.every((shift) => shift === 0) || !shifts.every((shift) => mayBeClock(shift, since))) return query;
  scope.log.warn(`The reader goes on with the times that it began with: ${itemToJson(first)}.`);
  let next = 0;
  const values = query.values.map((value) => (isTime(value) ? first[next++] : value));
  return new Sql(query.texts, values, query.backticked);
}

/** For a reader in a sequence, whose turn may come only after a restart. */
function notedTimes(query: Sql, scope: StepScope): Times | undefined {
  const [notes, times] = [notesOf(scope), timesOf(query)];
  if (!notes || !times) return undefined;
  const key = notes.prefix + sourceName({ sql: query });
  if (!notes.all.has(key)) notes.all.set(key, times);
  return notes.all.get(key) as Times;
}

function timesOf(query: Sql | undefined): Times | undefined {
  const values = valuesOf(query).filter(isTime);
  return values.length > 0 ? { values, since: Date.now() } : undefined;
}

const HOUR = 3_600_000;

/** A time that is rounded to a day or a month can leap by any amount, but only at a midnight. */
function mayBeClock(shift: number, since: number): boolean {
  const [then, now] = [new Date(since), new Date()];
  const isNewDay = then.toDateString() !== now.toDateString() || then.getUTCDate() !== now.getUTCDate();
  return shift >= 0 && (isNewDay || shift <= now.getTime() - since + HOUR);
}

/** The binding to go on with. It refuses a `stored` one of other rows or of another database. */
export function bind(
  stored: Binding | undefined,
  choice: RowChoice,
  database: DatabaseReader,
  scope: StepScope,
): Binding {
  const times = timesOf(choice.sql);
  const now = {
    rows: sourceName(choice),
    database: databaseName(database, scope),
    ...(times && { times }),
  };
  if (!stored) return now;
  if (stored.rows !== now.rows || digest(stored.times?.values ?? []) !== digest(times?.values ?? [])) {
    const what =
      choice.table === undefined ? "another query" : `another table or filter than it now has for ${choice.table}`;
    refuseResume(scope, "INPUT_CHANGED", `This step has committed rows of ${what}.`, "Restore the reader");
    return now;
  }
  if (stored.database !== now.database) {
    const problem = `This step has committed rows that it read from another database than ${locationOf(database)}.`;
    refuseResume(scope, "INPUT_CHANGED", problem, "Read from that one");
  }
  return { ...stored, database: now.database };
}

/** The same for one database, under any account and options. */
export function databaseName(database: DatabaseReader, scope: StepScope): string {
  // The repository's database holds the position itself, wherever it has moved to.
  const place = isRepositoryDatabase(scope, database) ? "" : locationOf(database);
  return digest(place.replace(/\/\/[^/]*@/, "//").replace(/\?.*/, ""));
}

function textOf(sql: Sql | undefined): string | undefined {
  return sql instanceof Sql ? sql.texts.join("?").replaceAll(/\s+/g, " ").trim() : undefined;
}

function valuesOf(sql: Sql | undefined): readonly unknown[] {
  return sql instanceof Sql ? sql.values : [];
}

function isTime(value: unknown): boolean {
  return !Number.isNaN(millisecondsOf(value));
}

/** Of a date, its ISO text, or a count of seconds or milliseconds since 1970 that falls in this century. Otherwise NaN. */
function millisecondsOf(value: unknown): number {
  if (value instanceof Date) return value.getTime();
  if (typeof value === "string") return /^\d{4}-\d\d-\d\d/.test(value) ? Date.parse(value) : NaN;
  const count = typeof value === "number" || typeof value === "bigint" ? Number(value) : NaN;
  return [count * 1000, count].find((time) => time >= 1e12 && time < 4.2e12) ?? NaN;
}

function digest(value: unknown): string {
  return hash("sha256", itemToJson(value), "hex").slice(0, 16);
}
