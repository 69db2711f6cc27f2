import { hash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DryRunFailedError } from "batchwright";
import type { TestDatabase } from "../support/databases.ts";

const CATALOGUES = {
  sqlite: "select name, sql as definition from sqlite_schema where type = 'table'",
  postgres: `
    select table_name as name, string_agg(column_name, ' ' order by ordinal_position) as definition
    from information_schema.columns where table_schema = current_schema() group by 1`,
  mysql: `
    select table_name as name, group_concat(column_name order by ordinal_position) as definition
    from information_schema.columns where table_schema = database() group by 1`,
};

/** Every table with its columns and a hash of its rows, Batchwright's own too. */
export async function dump({ url, query }: Pick<TestDatabase, "url" | "query">) {
  const tables = {};
  for (const { name, definition } of await query(CATALOGUES[url.slice(0, url.indexOf(":"))])) {
    const rows = (await query(`select * from "${String(name)}"`)).map((row) => JSON.stringify(row)).sort();
    tables[String(name)] = [definition, rows.length, hash("sha256", rows.join())];
  }
  return tables;
}

/** Every name under a directory, hidden ones too, each file with a hash of its content. */
export function listing(directory: string) {
  const entries = readdirSync(directory, { withFileTypes: true }).map((entry) => {
    const path = join(directory, entry.name);
    return [entry.name, entry.isDirectory() ? listing(path) : entry.isFile() && hash("sha256", readFileSync(path))];
  });
  return Object.fromEntries(entries);
}

/** What a dry run and a real one must agree on, by the steps' names. */
export function countsOf(steps) {
  const counts = steps.map(({ name, status, read, written, filtered, skipped }) => [
    name,
    { status, read, written, filtered, skipped },
  ]);
  return Object.fromEntries(counts);
}

/** The error of a dry run in which the job must fail. */
export async function failedDryRun(run: Promise<unknown>) {
  const error = await run.then(
    () => new Error("The dry run was expected to fail, and completed."),
    (thrown: unknown) => thrown,
  );
  if (error instanceof DryRunFailedError) return error;
  throw error;
}
