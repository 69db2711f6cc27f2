import { existsSync } from "node:fs";
import { readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { projectDirectory } from "../definition/project.ts";
import { loadExecutionStates } from "../repository/history/execution-state.ts";
import type { Store } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";

export function defaultLogDirectory(jobFile: string): string {
  return join(projectDirectory(dirname(jobFile)), "batchwright-logs");
}

let logs = 0;

/** A new name for a log. With a `store`, it says whose it is, since several repositories may share a directory. */
export function newLog(directory: string, store?: Store): string {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  return join(directory, `${time}-${process.pid}${logs++ > 0 ? `-${logs}` : ""}${store ? markOf(store) : ""}.log`);
}

function markOf({ id }: Store): string {
  return `.${id.slice(0, 8)}`;
}

/** Adds the execution's id to a log's name. A failure is ignored, since the job runs on regardless. */
export async function addExecutionToLogName(log: string, executionId: number): Promise<void> {
  await settled(rename(log, log.replace(/\.log$/, `.execution-${executionId}.log`)));
}

/** Deletes the repository's logs that were last written before a time, unless it still has their executions. */
export async function clearLogs(store: Store, directory: string, before: Date): Promise<void> {
  for (const name of existsSync(directory) ? await readdir(directory) : []) {
    const [, mark, id] = /^\d{8}T\d{6}Z[-\d]+(\.[^.]+)(?:\.execution-(\d+))?\.log$/.exec(name) ?? [];
    if (mark !== markOf(store)) continue;
    const path = join(directory, name);
    // Another server may be clearing the same directory.
    const written = (await stat(path).catch(() => undefined))?.mtime;
    if (!written || written >= before) continue;
    if (id === undefined || (await loadExecutionStates(store, [Number(id)])).length === 0)
      await rm(path, { force: true });
  }
}
