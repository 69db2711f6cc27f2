import { dirname } from "node:path";
import { restartAny } from "../../operations/undo/restart.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { runInForeground, type ForegroundOptions } from "../foreground.ts";
import { loadLaunchFrom } from "../named-launch.ts";
import { reopen } from "../reopen.ts";
import { openOrCreate } from "../repository-options.ts";

export interface RunOptions extends ForegroundOptions {
  readonly job?: string;
  readonly next?: boolean;
  readonly dryRun?: boolean;
  readonly limit?: number;
  readonly samples?: number;
}

export function run(file: string, args: readonly string[], options: RunOptions): Promise<number> {
  return runInForeground(options, async (strays) => {
    const { next, condition, acceptLateStatement } = options;
    const { job, params, path } = await loadLaunchFrom(file, args, options, strays);
    const repository = await openOrCreate(options, dirname(path));
    return {
      job,
      repository,
      launch: (launcher) => launcher.start(job, params, { next, condition, acceptLateStatement }),
    };
  });
}

export function restart(id: number, file: string | undefined, options: ForegroundOptions): Promise<number> {
  return runInForeground(options, async () => {
    const { job, repository } = await reopen("restart", id, file, options);
    const { condition, acceptLateStatement } = options;
    return {
      job,
      repository,
      launch: (launcher) => restartAny(storeOf(repository), launcher, job, id, { condition, acceptLateStatement }),
    };
  });
}
