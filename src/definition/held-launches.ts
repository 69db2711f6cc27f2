import type { Job } from "./job.ts";

// A thread imports the job's module, which may be a script that goes on to launch the job. It must not do so again.

let hold: ((job: Job) => void) | undefined;
let firstHeld: Promise<Job> | undefined;

/** From now on, a launch in this thread neither starts nor returns, so the script goes no further. */
export function holdLaunches(): void {
  firstHeld ??= new Promise((resolve) => (hold = resolve));
}

/** For the launcher to wait on. Undefined where launches go ahead. */
export function heldLaunch(job: Job): Promise<never> | undefined {
  hold?.(job);
  return hold && new Promise(() => {});
}

/** Resolves to the job of the first launch that is held. Undefined where launches go ahead. */
export function firstHeldJob(): Promise<Job> | undefined {
  return firstHeld;
}
