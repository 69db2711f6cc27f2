import { existsSync } from "node:fs";
import { moduleFile } from "../definition/job-module.ts";
import type { JobStores } from "../operations/leftovers.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import { loadLaunch } from "../repository/history/executions.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { reserveStandardOutput } from "./output.ts";

/** Finds an instance's `stores` in the module that it last ran. That is loaded only if the instance has left an upload. */
export function recordedStores(repository: JobRepository): JobStores {
  const store = storeOf(repository);
  return async (name, instanceId) => {
    const [id] = await searchExecutions(store, { instanceId }, 1);
    const path = id === undefined ? undefined : moduleFile((await loadLaunch(store, id))?.module);
    if (path === undefined || !existsSync(path)) return undefined;
    reserveStandardOutput();
    const { loadJobs } = await import("./job-file.ts");
    return (await loadJobs([path])).find((job) => job.name === name)?.stores;
  };
}
