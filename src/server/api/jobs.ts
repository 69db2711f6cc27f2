import { boolean, dictionary, integer, list, named, nullable, object, string, type TypeOf } from "../json-schema.ts";
import type { Json } from "./common.ts";

export type RegisteredJob = TypeOf<typeof job>;
export const job = named("Job", {
  name: string,
  restartable: boolean,
  /** Whether it allows a dry run. */
  dryRun: boolean,
  nonIdentifying: list(string),
  /** The parameters that are read from the server's environment. A launch does not give them, and `schema` lacks them. */
  secrets: list(object({ name: string, variable: string })),
  /** The parameters of `schema` whose values are not stored, such as `password`. A form should hide what is typed. */
  hidden: list(string),
  /** The parameters of `schema` that take a Date or a list of them, for which JSON Schema has no word. */
  dates: list(string),
  /** The JSON Schema of its parameters. Null if it has no schema, or one without a JSON form. */
  schema: nullable(dictionary<{ readonly [keyword: string]: Json }>()),
});

export interface LaunchRequest {
  readonly job: string;
  /** A string is read as the command line reads it, so a form may send each field as it was typed. */
  readonly parameters?: Readonly<Record<string, Json>>;
  /** Runs the next instance, numbered by `run.id`. */
  readonly next?: boolean;
}
export const launchRequest = named("LaunchRequest", { job: string, parameters: dictionary(), next: boolean }, ["job"]);

export type Launched = TypeOf<typeof launched>;
export const launched = named("Launched", { executionId: integer });
