import { numbered, type Partitioner } from "../../item/partitioner.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { checkPartitionCount } from "./divisible.ts";
import type { SharedPart } from "./part.ts";

export interface SharedClaimsOptions {
  /** How many partitions draw from the table. The default is one for each worker. */
  readonly partitions?: number;
}

/** Partitions that each read the same `indicatorReader`, and take the next free rows whenever they are ready for more. */
export function sharedClaims(options: SharedClaimsOptions = {}): Partitioner<SharedPart> {
  checkKeys(options, ["partitions"], "sharedClaims");
  checkPartitionCount("sharedClaims: partitions", options.partitions);
  return {
    plan: ({ workers }) =>
      numbered(Array.from({ length: options.partitions ?? workers }, () => ({ strategy: "sql shared" }))),
  };
}
