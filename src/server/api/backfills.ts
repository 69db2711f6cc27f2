import { dictionary, integer, list, named, nullable, oneOf, string, type TypeOf } from "../json-schema.ts";
import { text, type Json } from "./common.ts";

export type Day = TypeOf<typeof day>;
const day = named("Day", {
  day: string,
  /** It is `missing` if a run was due and there is none, and `none` if none was due. */
  state: oneOf(["complete", "running", "failed", "stopped", "abandoned", "queued", "missing", "none"]),
  executionId: nullable(integer),
});

export type Calendar = TypeOf<typeof calendar>;
export const calendar = named("Calendar", {
  /** The parameter that names the day. Without one there are no days. */
  parameter: text,
  /** The other parameters of the job's last run, with the day's name in braces for the day. */
  parameters: dictionary<Readonly<Record<string, string>>>(string),
  days: list(day),
  /** How many values the job's backfills have yet to finish. */
  backlog: integer,
});

export interface BackfillRequest {
  readonly job: string;
  readonly parameter: string;
  /** Values and ranges with commas, such as `2026-03-01..2026-03-31`, or a list. */
  readonly values: string | readonly Json[];
  readonly parameters?: Readonly<Record<string, Json>>;
  readonly parallel?: number;
}
export const backfillRequest = named(
  "BackfillRequest",
  {
    job: string,
    parameter: string,
    values: { json: { type: ["string", "array"] } },
    parameters: dictionary(),
    parallel: integer,
  },
  ["job", "parameter", "values"],
);
