import { randomBytes } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { closeAfter, settled } from "../../runtime/awaitable.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { makeDirectory, syncDirectory } from "../../files/output/disk.ts";
import type { Store } from "../../repository/job-repository.ts";
import { exportHistory, type Owners } from "../../repository/retention.ts";

/** Writes every row of some instances to a new file. It resolves once that file is whole, and would outlast a power cut. */
export async function archive(store: Store, owners: Owners, directory: string): Promise<void> {
  const { instanceIds } = owners;
  // Two purgers, or one after a kill, may archive the same instances. Neither may replace the other's file.
  const name = `instances-${instanceIds[0]}-${instanceIds.at(-1)}-${randomBytes(4).toString("hex")}.jsonl`;
  const partial = join(directory, `.${name}.partial`);
  try {
    await makeDirectory(resolve(directory));
    await closeAfter(await open(partial, "wx", 0o600), async (file) => {
      for await (const lines of exportHistory(store, owners)) await file.appendFile(lines);
      await file.sync();
    });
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
