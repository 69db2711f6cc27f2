import { JobDefinitionError } from "../../errors/errors.ts";
import { milliseconds } from "../../values/duration.ts";
import { checkKeys, checkName } from "../../values/option-checks.ts";
import { HOOK_NAMES, type JobListener } from "../listeners.ts";
import type { Locks } from "../locks.ts";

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

export function checkListeners(listeners: readonly JobListener[], what: string): void {
  if (!Array.isArray(listeners) || !listeners.every((each) => typeof each === "object" && each !== null)) {
    throw new JobDefinitionError(`${what}: listeners must be an array of objects, such as [{ afterStep() {} }].`);
  }
  // A listener may keep state of its own, so only what is named like a hook is taken for a misspelt one.
  const hooks: readonly string[] = HOOK_NAMES;
  const unknown = listeners
    .flatMap(Object.keys)
    .find((key) => /^(before|after|on)[A-Z]/.test(key) && !hooks.includes(key));
  if (unknown === undefined) return;
  throw new JobDefinitionError(`${what} has a listener whose "${unknown}" is none of the hooks: ${hooks.join(", ")}.`);
}
