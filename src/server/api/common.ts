import { BATCH_STATUSES } from "../../domain/batch-status.ts";
import {
  integer,
  list,
  named,
  nullable,
  object,
  oneOf,
  string,
  time,
  type Schema,
  type TypeOf,
} from "../json-schema.ts";

export type Time = string;
export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };
export type Phase = TypeOf<typeof phase>;
export type Status = TypeOf<typeof status>;
/** The status to show: the stored one, unless that says running and the owner is dead (CRASHED) or SILENT. */
export type State = Run["state"];

export interface Items<Item> {
  readonly items: readonly Item[];
}

export interface Page<Item> extends Items<Item> {
  /** The `cursor` of the next page. */
  readonly next: number | null;
}

export const items = <T>(item: Schema<T>): Schema<Items<T>> => object({ items: list(item) });
export const page = <T>(item: Schema<T>): Schema<Page<T>> => object({ items: list(item), next: nullable(integer) });

export const text = nullable(string);
export const status = oneOf(BATCH_STATUSES);
export const state = oneOf([...BATCH_STATUSES, "CRASHED", "SILENT"]);
export const phase = oneOf(["read", "process", "write"]);
export const byPhase = object({ read: integer, process: integer, write: integer });

export type Process = TypeOf<typeof process>;
export const process = object({ host: string, pid: integer });

/** The body of every answer whose HTTP status is 400 or more. */
export type ApiError = TypeOf<typeof apiError>;
export const apiError = named("Error", {
  error: object({
    code: string,
    message: string,
    /** The execution that stands in the way. */
    executionId: nullable(integer),
  }),
});

/** A value of any type that can be stored, as text that loses nothing. */
export type NamedValue = TypeOf<typeof namedValue>;
export const namedValue = named("NamedValue", {
  name: string,
  /** Such as `string`, `number`, `bigint`, `boolean`, `Date`, `Map`, `Set`, `Array` or `Object`. */
  type: string,
  /** A string, number, bigint or date as it would be typed. Anything else as JavaScript shows it, on several lines if long. */
  text: string,
});

export type Counts = TypeOf<typeof counts>;
export const counts = named("Counts", {
  read: integer,
  written: integer,
  filtered: integer,
  skipped: byPhase,
  commits: integer,
  rollbacks: integer,
});

/** An execution at its briefest. */
export type Run = TypeOf<typeof run>;
export const run = named("Run", {
  id: integer,
  status,
  state,
  startTime: time,
  endTime: nullable(time),
  /** Until its end, or until now, or until its owner was last heard of. */
  duration: integer,
});

export const runOfJob = object({ job: string, executionId: integer });
