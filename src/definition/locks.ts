import type { Duration } from "../values/duration.ts";

/** The resources that a job or step needs. A name means whatever the jobs of one repository agree that it does. */
export interface Locks {
  /** Others may have these at the same time, if they share them too. */
  readonly shared?: readonly string[];
  readonly exclusive?: readonly string[];
  /** How long to wait for them before failing. Default `"10m"`. */
  readonly timeout?: Duration;
}

export const DEFAULT_LOCK_TIMEOUT: Duration = "10m";
