import { randomBytes } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { settled } from "../../runtime/awaitable.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row } from "../../domain/sql.ts";
import { makeDirectory, syncDirectory } from "../../files/output/disk.ts";
import type { Store } from "../../repository/job-repository.ts";
import { historyOf, type Owners } from "./history-tables.ts";

const ROWS_AT_A_TIME = 1000;

/** Writes every row of some instances to a new file. It resolves once that file is whole, and would outlast a power cut. */
export async function archive(store: Store, owners: Owners, directory: string): Promise<void> {
  const { instanceIds } = owners;
  // Two purgers, or one after a kill, may archive the same instances. Neither may replace the other's file.
  const name = `instances-${instanceIds[0]}-${instanceIds.at(-1)}-${randomBytes(4).toString("hex")}.jsonl`;
  const partial = join(directory, `.${name}.partial`);
  try {
    await makeDirectory(resolve(directory));
    const file = await open(partial, "wx", 0o600);
    try {
      for await (const lines of linesOf(store, owners)) await file.appendFile(lines);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(partial, join(directory, name));
    await syncDirectory(directory);
  } catch (cause) {
    await settled(rm(partial));
    throw new BatchError(
      "ARCHIVE_FAILED",
      `Cannot archive to ${directory}, so nothing more is purged: ${messageOf(cause)}`,
      { cause },
    );
  }
}

async function* linesOf({ database, tables }: Store, owners: Owners): AsyncGenerator<string> {
  const { bulky, last } = historyOf(tables, owners);
  // What a row refers to comes before it.
  for (const { table, where } of [...bulky, ...last].reverse()) {
    const name = table.texts.join("").split(".").at(-1);
    const cursor = await database.cursor(sql`select * from ${table} where ${where}`);
    try {
      for (let rows; (rows = await cursor.fetch(ROWS_AT_A_TIME)).length > 0;) {
        yield rows.map((row) => `${itemToJson({ table: name, row: inLowerCase(row) })}\n`).join("");
      }
    } finally {
      await cursor.close();
    }
  }
}

/** Databases differ in the letter case of the names that they give back. */
function inLowerCase(row: Row): Row {
  const lower: Row = {};
  for (const column in row) lower[column.toLowerCase()] = row[column];
  return lower;
}
