import { JobDefinitionError } from "../../errors/errors.ts";
import { checkKeys, checkWhole } from "../../values/value-checks.ts";
import type { PartitionedStep } from "../partitioned.ts";
import { isRemote } from "../remote-workers.ts";

const MAX_AT_ONCE = 1000;
const MAX_THREADS = 256;

export function checkPartitionedStep({ options }: PartitionedStep, what: string): void {
  const { by, step, workers = 1, onFailure = "continue", aggregate } = options;
  const refuse = (why: string): Error => new JobDefinitionError(`${what}: ${why}.`);
  if (typeof by !== "function" && typeof by?.plan !== "function") {
    throw refuse("by takes a strategy, or a function that returns each partition's values by its name");
  }
  if (typeof step !== "function") throw refuse("step takes a function from a partition's values to its step");
  if (aggregate !== undefined && typeof aggregate !== "function") throw refuse("aggregate takes a function");
  if (onFailure !== "continue" && onFailure !== "stop") throw refuse('onFailure is "continue" or "stop"');
  if (isRemote(workers)) return;
  if (typeof workers === "number") return checkWhole(workers, 1, MAX_AT_ONCE, `${what}: workers`);
  if (typeof workers !== "object" || workers === null) throw refuse("workers takes a number, { threads } or remote()");
  checkKeys(workers, ["threads"], `${what}: workers`);
  checkWhole(workers.threads, 1, MAX_THREADS, `${what}: workers.threads`);
}
