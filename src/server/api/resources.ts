import { integer, list, named, object, oneOf, string, time, type TypeOf } from "../json-schema.ts";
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
