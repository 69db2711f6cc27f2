import type { Job, JobLauncher, LaunchOptions } from "batchwright";
import type { JobRunner } from "batchwright/operations";

/** Runs jobs in this process. `ended` waits for all that it has started. */
export function localRunner(launcher: JobLauncher, job: Job) {
  const exits: Promise<void>[] = [];
  const track = ({ executionId, completion }: Awaited<ReturnType<JobLauncher["start"]>>) => {
    const exited = completion.then(
      () => {},
      () => {},
    );
    exits.push(exited);
    return { executionId, exited };
  };
  const runner: JobRunner = {
    jobs: new Map([[job.name, job]]),
    start: (_name, params, options) => launcher.start(job, params, options as LaunchOptions).then(track),
    restart: (id, options) => launcher.restart(job, id, options as LaunchOptions).then(track),
    clearLogs: async () => {},
  };
  return { ...runner, ended: () => Promise.all(exits) };
}

/** A promise that is resolved from outside. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}
