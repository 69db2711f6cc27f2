import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { RUN_ID } from "../../domain/job-parameters.ts";
import { BatchError } from "../../errors/errors.ts";
import { checkpointKey } from "../../repository/checkpoints/checkpoint.ts";
import type { StoredUse } from "../../repository/inputs.ts";
import type { Store } from "../../repository/job-repository.ts";
import { claim, instancesOf } from "../../repository/launches/work.ts";
import { lastExecutionUnder } from "../work/same-work.ts";

// A launch knows an inbox's file by its stored bytes, and those differ each time that the same content is encrypted or
// zipped. Only a reader has the keys, so that is where such a file is known again.

/** The code of the refusal of content that another instance has had. */
export const OLD_CONTENT = "OLD_CONTENT";

/** The step under which an instance's inputs record the file that its inbox gave it. That use's visit is the instance's key. */
export const INBOX_STEP = "(inbox)";

/** It throws if another instance has come first. */
export type ContentClaim = (tx: DatabaseTransaction) => Promise<void>;

/** Refuses what a delivery unpacks to, if another instance has had that. The step's next commit is to make the claim. */
export async function checkUnpacked(
  store: Store,
  delivery: StoredUse,
  digest: string,
): Promise<ContentClaim | undefined> {
  const { job, place, visit: key } = delivery;
  const work = { jobName: job, keys: [checkpointKey("unpacked", digest)] };
  const [owner] = await instancesOf(store, work);
  const isMeant = RUN_ID in ((await lastExecutionUnder(store, job, key))?.parameters ?? {});
  const refusal = (who: string): BatchError =>
    new BatchError(
      OLD_CONTENT,
      `${place} is packaged anew, and has the content that ${who} has had. It is not loaded again, unless you launch it with --next.`,
    );
  if (owner === undefined) {
    return async (tx) => {
      if ((await claim(store, tx, work, key)) !== key && !isMeant) throw refusal("another execution");
    };
  }
  if (owner === key || isMeant) return undefined;
  throw refusal(`execution ${(await lastExecutionUnder(store, job, owner))?.id}`);
}
