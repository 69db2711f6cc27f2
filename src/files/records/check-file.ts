import { tasklet, type Tasklet, type TaskletOptions } from "../../definition/tasklet.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { Unreadable, type ItemReader } from "../../item/item-reader.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { checkCount } from "../../values/option-checks.ts";

export interface CheckFileOptions extends TaskletOptions {
  /** How many unreadable records to let pass, for a later step to skip. The default is none. */
  readonly allowUnreadable?: number | undefined;
}

/**
 * A step that reads the whole input and writes nothing, so that a bad record or a wrong control total stops the job
 * before anything is posted. It keeps no position: after a failure, any part of the file may be replaced. A restart
 * runs it again if the file has changed, unless a step has completed with the content that it checked.
 */
export function checkFile(
  name: string,
  reader: ItemReader<unknown>,
  { allowUnreadable = 0, ...options }: CheckFileOptions = {},
): Tasklet {
  if (typeof reader?.open !== "function") throw new JobDefinitionError("checkFile takes a name, and then a reader.");
  checkCount(allowUnreadable, "allowUnreadable", 0);
  const run: Tasklet["run"] = async (scope) =>
    closeAfter(await reader.open(undefined, scope), async (open) => {
      let unreadable = 0;
      for (let batch; (batch = await open.read(1000));) {
        scope.signal.throwIfAborted();
        for (const record of batch.records)
          if (record instanceof Unreadable && ++unreadable > allowUnreadable) throw record.error;
      }
    });
  return { ...tasklet(name, run, options), checks: true, isRecorded: !reader.changesSource, inputs: reader.inputs };
}
