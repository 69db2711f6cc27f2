import { ARRIVAL_STATES } from "../../domain/arrival.ts";
import { integer, list, named, nullable, oneOf, string, time, type TypeOf } from "../json-schema.ts";

export type Arrival = TypeOf<typeof arrival>;
const arrival = named("Arrival", {
  id: integer,
  job: string,
  file: string,
  size: integer,
  seen: time,
  state: oneOf(ARRIVAL_STATES),
  /** Why it waits or was not loaded, and the way on. */
  reason: nullable(string),
  /** The last execution of the instance that has its content. */
  executionId: nullable(integer),
});

export type Inbox = TypeOf<typeof inbox>;
const inbox = named("Inbox", { job: string, files: string, polled: time, error: nullable(string) });

export type Arrivals = TypeOf<typeof arrivals>;
export const arrivals = named("Arrivals", { inboxes: list(inbox), items: list(arrival), next: nullable(integer) });
