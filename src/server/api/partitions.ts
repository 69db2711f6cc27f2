import { integer, named, nullable, oneOf, string, type TypeOf } from "../json-schema.ts";
import { counts, process, run } from "./common.ts";

export type PartitionStatus = (typeof PARTITION_STATUSES)[number];
/** The status to show: the stored one, unless the process that ran it is dead or silent. */
export type PartitionState = (typeof PARTITION_STATES)[number];

export const PARTITION_STATUSES = ["PENDING", "WAITING", "STARTED", "COMPLETED", "FAILED", "STOPPED"] as const;
export const PARTITION_STATES = [...PARTITION_STATUSES, "CRASHED", "SILENT"] as const;

export type Partition = TypeOf<typeof partition>;
export const partition = named("Partition", {
  /** The partitioned step. */
  step: string,
  name: string,
  number: integer,
  /** As this attempt and those before it left it. WAITING is offered to workers, and PENDING is not. */
  status: oneOf(PARTITION_STATUSES),
  state: oneOf(PARTITION_STATES),
  /** The attempt that ran it last, and why it failed there. */
  executionId: nullable(integer),
  exitMessage: string,
  /** As JavaScript shows them. */
  values: string,
  owner: nullable(process),
  /** Its work in this attempt and those before it. */
  totals: counts,
  /** Its last run in this execution, for a timeline. */
  run: nullable(run),
});
