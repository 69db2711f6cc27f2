import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ValidationError, type Job, type ReplayRequest } from "batchwright";
import { testBatch } from "../support/batch.ts";
import { scratchDirectory, type Dialect } from "../support/databases.ts";

/** A repository and a directory, with a writer that refuses whatever holds "bad" and notes the rest. */
export async function replayBatch(dialect: Dialect = "sqlite") {
  const batch = await testBatch(dialect);
  const directory = scratchDirectory();
  const path = (name: string) => join(directory, name);
  const posted: unknown[] = [];
  const rejects = async () => (await batch.explorer.rejects(1, { limit: 1000 })).items;
  return {
    ...batch,
    path,
    posted,
    rejects,
    file: (name: string, content: string | Uint8Array) => (writeFileSync(path(name), content), path(name)),
    post: (items: readonly unknown[], { tx }: { tx: { onCommit(action: () => void): void } }) => {
      const text = JSON.stringify(items, (_, value) => (typeof value === "bigint" ? "" : value));
      if (text.includes("bad")) throw new ValidationError("It is bad.");
      tx.onCommit(() => void posted.push(...items));
    },
    states: async () => (await rejects()).map(({ replay }) => replay?.state ?? "open"),
    replay: async (job: Job, request?: ReplayRequest, id = 1) =>
      (await batch.operator.replay(job, id, request)).completion,
    /** Every reject, with `change` applied to its text as that is shown. */
    corrected: async (change: (text: string) => string) => ({
      rejects: (await rejects()).map(({ id, masked, raw, item }) => ({
        id,
        text: change(masked ?? raw ?? JSON.stringify(item)),
      })),
    }),
  };
}
