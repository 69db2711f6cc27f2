import { dirname } from "node:path";
import { enqueue, type EnqueueOptions } from "../../workers/enqueue.ts";
import { loadJob, locateJobFile } from "../job-file.ts";
import { print, printJson } from "../output.ts";
import { parseParameters } from "../parameter-arguments.ts";
import { openOrCreate, type CommonOptions } from "../repository-options.ts";

export interface EnqueueVerbOptions extends CommonOptions, EnqueueOptions {
  readonly job?: string;
}

export async function enqueueJob(file: string, args: readonly string[], options: EnqueueVerbOptions): Promise<void> {
  const path = locateJobFile(file);
  const job = await loadJob(path, options.job);
  const params = await parseParameters(job, args);
  const repository = await openOrCreate(options, dirname(path));
  await enqueue(repository, job, params, options).finally(() => repository.close());
  if (options.json) await printJson({ job: job.name, status: "QUEUED", repository: repository.location });
  else await print([`Job "${job.name}" is queued in ${repository.location}.`]);
}
