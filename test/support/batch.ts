import {
  iterableReader,
  JobExecutionError,
  JobExplorer,
  JobLauncher,
  JobOperator,
  openRepository,
  type LauncherOptions,
  type LogEntry,
  type RepositoryOptions,
  type WriteScope,
} from "batchwright";
import { onTestFinished } from "vitest";
import { testDatabase, type Dialect } from "./databases.ts";

/** A fresh repository with a launcher, and beside it a table `items (n)` that has no key. */
export async function testBatch(dialect: Dialect, options: LauncherOptions & RepositoryOptions = {}) {
  const database = await testDatabase(dialect);
  const repository = await openRepository(database.url, options);
  onTestFinished(() => repository.close());
  await database.query("create table items (n integer)");
  const logged: LogEntry[] = [];
  const launcherOptions = { log: (entry: LogEntry) => void logged.push(entry), ...options };
  return {
    ...database,
    repository,
    logged,
    launcher: new JobLauncher(repository, launcherOptions),
    operator: new JobOperator(repository, launcherOptions),
    explorer: new JobExplorer(repository),
    items: () => database.column("select n from items order by n"),
  };
}

/** The integers from `first` to `last`. */
export function range(first: number, last: number) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

/** Reads the integers from 1 to `count`. */
export function numbers(count: number) {
  return iterableReader(() => range(1, count));
}

/** Writes each number to `items`, with a statement of its own. */
export async function insertItems(items: readonly number[], { tx }: WriteScope) {
  for (const n of items) await tx.sql`insert into items values (${n})`;
}

/** The error of a launch that must fail, stop or be refused. */
export async function failureOf(launch: Promise<unknown>) {
  const error = await launch.then(
    () => new Error("The launch was expected to throw, and completed."),
    (thrown: unknown) => thrown,
  );
  if (error instanceof JobExecutionError) return error;
  throw error;
}
