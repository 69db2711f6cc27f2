import { readdir, readFile } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { inspect } from "node:util";
import { decodeContext } from "../domain/execution-context.ts";
import { sql } from "../domain/sql.ts";
import { addCounts, NO_COUNTS, type StepCounts } from "../domain/step-execution.ts";
import { CHECKPOINT_COLUMNS, toCheckpoint, type CheckpointRow } from "../repository/checkpoint.ts";
import { JobExplorer } from "../repository/job-explorer.ts";
import { storeOf } from "../repository/job-repository.ts";
import type { Sandbox } from "./sandbox.ts";
import { withoutSchemaName } from "./throwaway-database.ts";

/** All that a job has left behind, as lines of text under titles such as `table orders`. */
export type Outcome = ReadonlyMap<string, readonly string[]>;

const TABLE_NAMES = {
  sqlite: sql`select name as name from sqlite_schema where type = 'table' and name not like 'sqlite_%'`,
  postgres: sql`select tablename::text as name from pg_tables where schemaname = current_schema()`,
  mysql: sql`select table_name as name from information_schema.tables where table_schema = database() and table_type = 'BASE TABLE'`,
};

/** `ignore` names tables, `table.column`s, files, directories and context keys to leave out. */
export async function outcomeOf(box: Sandbox, ignore: readonly string[]): Promise<Outcome> {
  const parts = [await tablesOf(box, ignore), await filesOf(box, ignore), await recordOf(box, ignore)];
  return new Map(parts.flat());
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

async function tablesOf({ repository }: Sandbox, ignore: readonly string[]): Promise<[string, string[]][]> {
  const { database } = storeOf(repository);
  const names = (await database.query<{ name: string }>(TABLE_NAMES[database.dialect])).map(({ name }) => name);
  const tables: [string, string[]][] = [];
  for (const name of names.filter((each) => !/^batch_/i.test(each) && !ignore.includes(each))) {
    const rows = await database.query(sql`select * from ${sql.id(name)}`);
    const kept = (row: object): object =>
      Object.fromEntries(Object.entries(row).filter(([column]) => !ignore.includes(`${name}.${column}`)));
    tables.push([`table ${name}`, rows.map((row) => show(kept(row))).sort()]);
  }
  return tables;
}

async function filesOf({ directory }: Sandbox, ignore: readonly string[]): Promise<[string, string[]][]> {
  const files: [string, string[]][] = [];
  for (const entry of await readdir(directory, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    const name = relative(directory, path).replaceAll(sep, "/");
    if (!entry.isFile() || ignore.some((each) => `${name}/`.startsWith(`${each}/`))) continue;
    // Every byte is one character, so that files of any encoding compare exactly.
    files.push([`file ${name}`, (await readFile(path, "latin1")).split("\n").map((line) => JSON.stringify(line))]);
  }
  return files;
}

/** What the repository says of the job, over all its executions. */
async function recordOf(box: Sandbox, ignore: readonly string[]): Promise<[string, string[]][]> {
  const { database, tables } = storeOf(box.repository);
  const explorer = new JobExplorer(box.repository);
  // Those of nested jobs come later. A launch that was killed may have used up the first id.
  const [first] = await database.query<{ id: number }>(sql`select min(job_instance_id) as id from ${tables.instance}`);
  const [last] = (await explorer.executions({ instanceId: Number(first?.id), limit: 1 })).items;
  const execution = last && (await explorer.execution(last.id));
  if (!execution) return [];
  const entries = (context: ReadonlyMap<string, unknown>): string[] =>
    [...context]
      .flatMap(([key, value]) =>
        ignore.includes(key) || key.startsWith("batchwright.") ? [] : [`${key}: ${show(value)}`],
      )
      .sort();

  const steps = new Map<string, { totals: StepCounts; context: string }>();
  const rows = await database.query<CheckpointRow & { step: string }>(sql`
    select step_name as step, ${CHECKPOINT_COLUMNS} from ${tables.checkpoint} order by job_instance_id, visit`);
  for (const row of rows) {
    const { totals, context } = toCheckpoint(row);
    steps.set(row.step, { totals: addCounts(steps.get(row.step)?.totals ?? NO_COUNTS, totals), context });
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
