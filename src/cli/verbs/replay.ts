import { resolve } from "node:path";
import { REPLAY_EXIT_CODES } from "../../engine/replay/replay-launch.ts";
import type { ReplayRequest } from "../../operations/replay/choice.ts";
import { jobToReplay, planReplay } from "../../operations/replay/plan.ts";
import { originalIdOf } from "../../engine/replay/original.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { isRemote } from "../../stores/paths.ts";
import { runInForeground, type ForegroundOptions } from "../foreground.ts";
import { reopen } from "../reopen.ts";

export interface ReplayOptions extends ForegroundOptions, Omit<ReplayRequest, "rejects"> {
  /** The number of a replay that a server has planned. */
  readonly planned?: number;
}

/** Sends the open rejects of an execution's instance through their steps again. */
export function replay(id: number, file: string | undefined, options: ReplayOptions): Promise<number> {
  const { step, source, alone, planned, condition } = options;
  // The job is loaded in the directory where it ran.
  const from = options.from === undefined || isRemote(options.from) ? options.from : resolve(options.from);
  const request = { step, source, alone, from };
  return runInForeground(options, async () => {
    const { job, repository } = await reopen("replay", id, file, options, jobToReplay);
    const store = storeOf(repository);
    return {
      job: { ...job, exitCodes: REPLAY_EXIT_CODES },
      repository,
      async launch(launcher) {
        const key = planned
          ? { originalId: await originalIdOf(store, id), number: planned }
          : await planReplay(store, job, id, request);
        return launcher.runReplay(job, key, { condition });
      },
    };
  });
}
