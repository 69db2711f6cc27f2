import { JobDefinitionError } from "../errors/errors.ts";
import { type Duration, milliseconds } from "../values/duration.ts";
import { checkKeys, checkName } from "../values/option-checks.ts";

/** The resources that a job or step needs. A name means whatever the jobs of one repository agree that it does. */
export interface Locks {
  /** Others may have these at the same time, if they share them too. */
  readonly shared?: readonly string[];
  readonly exclusive?: readonly string[];
  /** How long to wait for them before failing. Default `"10m"`. */
  readonly timeout?: Duration;
}

export const DEFAULT_LOCK_TIMEOUT: Duration = "10m";

export function checkLocks(locks: Locks | undefined, what: string): void {
  if (locks === undefined) return;
  const isObject = typeof locks === "object" && locks !== null && !Array.isArray(locks);
  const lists = isObject ? [locks.shared ?? [], locks.exclusive ?? []] : [];
  if (!isObject || !lists.every(Array.isArray)) {
    throw new JobDefinitionError(
      `${what}: locks takes lists of names, as in { exclusive: ["ledger"], shared: ["rates"] }.`,
    );
  }
  checkKeys(locks, ["shared", "exclusive", "timeout"], `${what}: locks`);
  for (const resource of lists.flat()) checkName(resource, `${what}: a resource`);
  if (locks.timeout !== undefined) milliseconds(locks.timeout, `${what}: locks.timeout`);
}
