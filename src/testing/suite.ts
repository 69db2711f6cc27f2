import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect, isDeepStrictEqual } from "node:util";
import { openDatabase, type Database } from "../database/database.ts";
import { describeRefusal } from "../values/codec.ts";
import { BatchError, messageOf, type BatchErrorOptions } from "../errors/errors.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { stored } from "./test-scope.ts";

export interface CheckOptions {
  /** The URL of the database behind `scope.database` and `scope.tx`. The default is an empty SQLite database. */
  readonly database?: string | undefined;
  /** What `scope.params` holds. */
  readonly params?: JobParameters | undefined;
}

/** A reader or writer has broken its contract. The message says in which scenario, and how. */
export class ConformanceError extends BatchError {
  constructor(message: string, options?: BatchErrorOptions) {
    super("CONTRACT_BROKEN", message, options);
  }
}

/** Gives `work` a new directory, whose path starts with `prefix`, for as long as it takes. */
export async function withDirectory<T>(prefix: string, work: (directory: string) => Promise<T>): Promise<T> {
  const directory = await mkdtemp(prefix);
  return work(directory).finally(() => rm(directory, { recursive: true, force: true }));
}

/** Gives `run` a database and an empty directory for as long as it takes. */
export function withScratch(
  options: CheckOptions,
  run: (database: Database, directory: string) => Promise<void>,
): Promise<void> {
  return withDirectory(join(tmpdir(), "batchwright-check-"), async (directory) => {
    const database = await openDatabase(options.database ?? `sqlite:${join(directory, "check.db")}`);
    await run(database, directory).finally(() => database.close());
  });
}

/** Names the scenario in whatever goes wrong in it. */
export async function scenario<T>(name: string, run: () => Promise<T>): Promise<T> {
  try {
    return await run();
  } catch (cause) {
    throw new ConformanceError(`${name}: ${messageOf(cause)}`, { cause });
  }
}

/** Like {@link stored}, with an error that says `what` cannot be. */
export function storable(value: unknown, what: string): unknown {
  try {
    return stored(value);
  } catch (cause) {
    throw new Error(`the ${what} cannot be kept in a checkpoint. ${describeRefusal(cause)}.`, { cause });
  }
}

export function expectSame(found: unknown, expected: unknown, what: string): void {
  if (isDeepStrictEqual(found, expected)) return;
  const show = (value: unknown): string => inspect(value, { depth: 6, maxStringLength: 2000, breakLength: 120 });
  throw new Error(`${what}\nExpected: ${show(expected)}\nFound:    ${show(found)}`);
}
