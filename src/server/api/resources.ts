import { integer, list, named, nullable, object, oneOf, string, time, type TypeOf } from "../json-schema.ts";
import { process, text } from "./common.ts";

export type Worker = TypeOf<typeof worker>;
export const worker = named("Worker", {
  ...process.properties,
  id: string,
  jobs: list(string),
  queue: string,
  pool: string,
  slots: integer,
  busy: integer,
  status: oneOf(["working", "draining", "silent"]),
  startTime: time,
  lastSeen: time,
});

export type Lock = TypeOf<typeof lock>;
export const lock = named("Lock", {
  resource: string,
  mode: oneOf(["shared", "exclusive"]),
  state: oneOf(["held", "waiting"]),
  since: time,
  job: string,
  instanceId: integer,
  executionId: integer,
  step: text,
  owner: object({ ...process.properties, state: oneOf(["alive", "silent", "dead"]) }),
});

export type Watermark = TypeOf<typeof watermark>;
export const watermark = named("Watermark", {
  job: string,
  name: string,
  table: string,
  column: string,
  /** The highest value that has been read. */
  value: text,
  /** The execution that moved it there, unless that has been purged. */
  executionId: nullable(integer),
  time,
  /** The open transactions for whose sake newer rows were left to the next instance. */
  heldBy: text,
});
