import { existsSync } from "node:fs";
import { moduleFile } from "../definition/job-module.ts";
import type { JobStores } from "../operations/leftovers.ts";
import type { FindJob } from "../operations/undo/expiry.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import { loadLaunch } from "../repository/history/executions.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { reserveStandardOutput } from "./output.ts";

/** Finds an instance's `stores` in the module that it last ran. That is loaded only if the instance has left an upload. */
export function recordedStores(repository: JobRepository): JobStores {
  const find = recordedJobs(repository);
  return async (name, instanceId) => (await find(name, instanceId))?.stores;
}

/** Finds an instance's job in the module that it last ran. */
export function recordedJobs(repository: JobRepository): FindJob {
  const store = storeOf(repository);
  return async (name, instanceId) => {
    const [id] = await searchExecutions(store, { instanceId }, 1);
    const path = id === undefined ? undefined : moduleFile((await loadLaunch(store, id))?.module);
    if (path === undefined || !existsSync(path)) return undefined;
    reserveStandardOutput();
    const { loadJobs } = await import("./job-file.ts");
    return (await loadJobs([path])).find((job) => job.name === name);
  };
}
