import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join, posix, relative, sep } from "node:path";
import { inspect } from "node:util";
import { openDatabase, type Database } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import { decodeContext } from "../domain/execution-context.ts";
import type { JobInstance } from "../domain/job-instance.ts";
import { sql } from "../domain/sql.ts";
import { addCounts, NO_COUNTS, type StepCounts } from "../domain/step-execution.ts";
import { allCheckpoints } from "../repository/checkpoints/checkpoint.ts";
import { everyItem, JobExplorer } from "../repository/history/job-explorer.ts";
import { storeOf } from "../repository/job-repository.ts";
import { TARGET_SCHEMA } from "../repository/schema/schema.ts";
import { DEFAULT_TABLE_PREFIX, parsePrefix, tablesIn } from "../repository/schema/tables.ts";
import { withoutSchemaName, type Sandbox } from "./sandbox.ts";

/** All that a job has left behind, as lines of text under titles such as `table orders`. */
export type Outcome = ReadonlyMap<string, readonly string[]>;

/** By their full names, since a user's table may well begin with `batch_`. */
const OUR_TABLES = [
  ...Object.values(tablesIn(parsePrefix(DEFAULT_TABLE_PREFIX))).map(({ texts }) => texts.join("")),
  DEFAULT_TABLE_PREFIX + TARGET_SCHEMA.versionTable,
];

const SQLITE_MAGIC = "SQLite format 3\0";

/** The tables and files. `ignore` names tables, `table.column`s, files and directories to leave out. */
export async function dataOf(box: Sandbox, ignore: readonly string[]): Promise<Outcome> {
  return new Map([...(await tablesOf(storeOf(box.repository).database, ignore)), ...(await filesOf(box, ignore))]);
}

export function show(value: unknown): string {
  return inspect(value, {
    depth: null,
    sorted: true,
    compact: true,
    breakLength: Infinity,
    maxArrayLength: null,
    maxStringLength: null,
  });
}

async function tablesOf(database: Database, ignore: readonly string[], suffix = ""): Promise<[string, string[]][]> {
  const names = (await database.query<{ name: string }>(dialectOf(database).tableNames)).map(({ name }) => name);
  const tables: [string, string[]][] = [];
  for (const name of names.filter((each) => !OUR_TABLES.includes(each.toUpperCase()) && !ignore.includes(each))) {
    const rows = await database.query(sql`select * from ${sql.id(name)}`);
    const kept = (row: object): object =>
      Object.fromEntries(Object.entries(row).filter(([column]) => !ignore.includes(`${name}.${column}`)));
    tables.push([`table ${name}${suffix}`, rows.map((row) => show(kept(row))).sort()]);
  }
  return tables;
}

async function filesOf({ directory }: Sandbox, ignore: readonly string[]): Promise<[string, string[]][]> {
  const entries = await readdir(directory, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  const isJournal = (path: string): boolean => paths.includes(/^(.*)-(wal|shm|journal)$/.exec(path)?.[1] ?? "");
  const files: [string, string[]][] = [];
  for (const path of paths) {
    const name = relative(directory, path).replaceAll(sep, "/");
    if (isJournal(path) || ignore.some((each) => `${name}/`.startsWith(posix.join(each, "/")))) continue;
    const bytes = await readFile(path);
    if (bytes.toString("latin1", 0, SQLITE_MAGIC.length) === SQLITE_MAGIC) {
      // The same rows can be other bytes.
      const database = await openDatabase(`sqlite:${path}`);
      files.push(...(await tablesOf(database, ignore, ` of ${name}`).finally(() => database.close())));
    } else files.push([`file ${name}`, linesOf(bytes)]);
  }
  return files;
}

/** Equal only for equal bytes, whatever their encoding. */
function linesOf(bytes: Buffer): string[] {
  if (bytes.includes(0)) return [`${bytes.length} bytes with SHA-256 ${hash("sha256", bytes)}`];
  return bytes
    .toString("latin1")
    .split("\n")
    .map((line) => {
      const raw = Buffer.from(line, "latin1");
      return isUtf8(raw) ? JSON.stringify(raw.toString()) : `${JSON.stringify(line)} (not UTF-8)`;
    });
}

/** What the repository says of the job, over all its executions. `ignore` names context keys to leave out. */
export async function recordOf(box: Sandbox, ignore: readonly string[]): Promise<[string, string[]][]> {
  const checkpoints = await allCheckpoints(storeOf(box.repository));
  const explorer = new JobExplorer(box.repository);
  // Those of nested jobs come later. A launch that was killed may have used up the first id.
  const ids: number[] = [];
  for await (const { id } of everyItem<JobInstance, number>((page) => explorer.instances(page))) ids.push(id);
  const [last] = (await explorer.executions({ instanceId: ids.at(-1), limit: 1 })).items;
  const execution = last && (await explorer.execution(last.id));
  if (!execution) return [];
  const entries = (context: ReadonlyMap<string, unknown>): string[] =>
    [...context]
      .flatMap(([key, value]) =>
        ignore.includes(key) || key.startsWith("batchwright.") ? [] : [`${key}: ${show(value)}`],
      )
      .sort();

  const steps = new Map<string, { totals: StepCounts; context: string }>();
  for (const { step, totals, context } of checkpoints) {
    steps.set(step, { totals: addCounts(steps.get(step)?.totals ?? NO_COUNTS, totals), context });
  }
  const rejects = (await box.rejects(execution)).map(({ id: _id, ...reject }) => withoutSchemaName(show(reject)));
  return [
    ["the job's status", [`${execution.status}, with exit code ${execution.exitStatus.code}`]],
    ["the job's context", entries(execution.context)],
    ["the rejects", rejects.sort()],
    ...[...steps].flatMap(([name, { totals, context }]): [string, string[]][] => {
      const { read, written, filtered, skipped } = totals;
      return [
        [`the counts of step "${name}"`, [show({ read, written, filtered, skipped })]],
        [`the context of step "${name}"`, entries(decodeContext(context))],
      ];
    }),
  ];
}

const MAX_SHOWN = 3;
const MAX_LINE = 200;

/** One text for each part in which the two differ. */
export function differences(expected: Outcome, found: Outcome): string[] {
  return [...new Set([...expected.keys(), ...found.keys()])].flatMap((title) => {
    const [want, got] = [expected.get(title), found.get(title)];
    if (!want || !got) return [`${title} is ${want ? "missing" : "there, and should not be"}`];
    if (want.join("\n") === got.join("\n")) return [];
    const lines = [...excerpt("missing", without(want, got)), ...excerpt("extra  ", without(got, want))];
    return [lines.length > 0 ? [`${title}:`, ...lines].join("\n  ") : `${title} has its lines in another order`];
  });
}

/** Each of `others` takes one equal line away. */
function without(lines: readonly string[], others: readonly string[]): string[] {
  const counts = new Map<string, number>();
  for (const line of others) counts.set(line, (counts.get(line) ?? 0) + 1);
  return lines.filter((line) => {
    const count = counts.get(line) ?? 0;
    counts.set(line, count - 1);
    return count <= 0;
  });
}

function excerpt(label: string, lines: readonly string[]): string[] {
  const shown = lines
    .slice(0, MAX_SHOWN)
    .map((line) => `${label} ${line.length > MAX_LINE ? `${line.slice(0, MAX_LINE)}…` : line}`);
  return lines.length > MAX_SHOWN ? [...shown, `${label} and ${lines.length - MAX_SHOWN} more`] : shown;
}
