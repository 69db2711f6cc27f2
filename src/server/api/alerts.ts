import { ALERT_KINDS, DELIVERY_STATES } from "../../domain/alert.ts";
import { integer, named, nullable, oneOf, string, time, type TypeOf } from "../json-schema.ts";

export type AlertDelivery = TypeOf<typeof alertDelivery>;
export const alertDelivery = named("AlertDelivery", {
  /** The same in each repeat, and for each receiver. */
  id: string,
  kind: oneOf(ALERT_KINDS),
  job: string,
  executionId: nullable(integer),
  time,
  message: string,
  link: string,
  receiver: string,
  state: oneOf(DELIVERY_STATES),
  attempts: integer,
  /** Why the last attempt failed. */
  error: nullable(string),
});
