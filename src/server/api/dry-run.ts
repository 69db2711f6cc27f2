import {
  dictionary,
  integer,
  list,
  named,
  nullable,
  object,
  oneOf,
  string,
  type Schema,
  type TypeOf,
} from "../json-schema.ts";
import { byPhase, phase, status, text, type Json } from "./common.ts";
import { failure } from "./execution-detail.ts";

const anything: Schema<Json> = { json: {} };
const row = nullable(dictionary<{ readonly [column: string]: Json }>());
const place = { source: text, line: nullable(integer) };

export type DryRunStep = TypeOf<typeof step>;
const step = named("DryRunStep", {
  /** Its own job, which may be a nested one. */
  job: string,
  name: string,
  /** For a partition, the partitioned step, which has its rejects, samples and rows. */
  partitionOf: text,
  status,
  exitCode: string,
  read: integer,
  written: integer,
  filtered: integer,
  skipped: byPhase,
  /** What the dry run has left out, such as a program. */
  note: text,
  /** The first hundred. */
  rejects: list(object({ phase, error: string, ...place, raw: text, item: anything })),
  /** The first records, as they were read and as the writer was given them. */
  samples: list(object({ ...place, read: anything, written: anything })),
  /** The first rows of its table writers. `before` is null for a new row, and `after` for one that is deleted. */
  rows: list(object({ table: string, before: row, after: row })),
});

export type DryRun = TypeOf<typeof dryRun>;
export const dryRun = named("DryRun", {
  job: string,
  status,
  exitCode: string,
  limit: nullable(integer),
  steps: list(step),
  files: list(object({ path: string, action: oneOf(["write", "remove"]), size: integer })),
  failures: list(failure),
});
