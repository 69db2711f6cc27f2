/** Closes a branch, and says where the flow goes from there. */
export type Transition =
  | { readonly type: "end"; readonly code: string | undefined }
  | { readonly type: "fail"; readonly code: string | undefined }
  | { readonly type: "stop"; readonly restartAt: string | undefined }
  | { readonly type: "goTo"; readonly target: string }
  | { readonly type: "proceed" };

/** Completes the job, or the inner flow in which it stands, with an exit code of your own if given. */
export function end(code?: string): Transition {
  return { type: "end", code };
}

/** Fails the job. A restart runs the step that branched again. */
export function fail(code?: string): Transition {
  return { type: "fail", code };
}

/** Stops the job. A restart goes on with the next step, or at `restartAt`. */
export function stop(options: { readonly restartAt?: string } = {}): Transition {
  return { type: "stop", restartAt: options.restartAt };
}

/** Goes on at the named step of the same flow, which may lie behind. */
export function goTo(name: string): Transition {
  return { type: "goTo", target: name };
}

/** Goes on after the step that branched, even from a FAILED branch. */
export function proceed(): Transition {
  return { type: "proceed" };
}
