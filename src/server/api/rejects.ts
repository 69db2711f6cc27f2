import { boolean, integer, list, named, nullable, object, oneOf, string, type TypeOf } from "../json-schema.ts";
import { phase, text } from "./common.ts";

export type Reject = TypeOf<typeof reject>;
const reject = named("Reject", {
  id: integer,
  step: string,
  phase,
  error: string,
  source: text,
  line: nullable(integer),
  raw: text,
  /** As JSON. Null for a record that could not be read. */
  item: text,
  /** What the last replay made of it. One that has `failed` is open again, and `corrected` is null if it went as it was. */
  replay: nullable(
    object({
      state: oneOf(["waiting", "resolved", "failed"]),
      executionId: nullable(integer),
      error: text,
      corrected: text,
    }),
  ),
});

export type ReplayRequest = Partial<{
  readonly step: string;
  readonly rejects: readonly { readonly id: number; readonly text?: string }[];
  readonly alone: boolean;
}>;
export const replayRequest = named(
  "ReplayRequest",
  { step: string, rejects: list(object({ id: integer, text: string }, ["id"])), alone: boolean },
  [],
);

export type RejectPage = TypeOf<typeof rejectPage>;
export const rejectPage = object({
  items: list(reject),
  next: nullable(integer),
  /** The `cursor` of the page before. Null if that is the first page, or if there is none. */
  previous: nullable(integer),
  /** How many of the `total` that match come before this page. */
  offset: integer,
  total: integer,
  /** Whether this server would take a replay of them. */
  mayReplay: boolean,
  /** If these are what a replay has rejected again: the execution that has the rejects to correct. */
  originalId: nullable(integer),
});

export type RejectReason = TypeOf<typeof rejectReason>;
const rejectReason = named("RejectReason", {
  key: string,
  /** The error, with `…` for quoted values and figures. Null for the rejects of release 0.1.0, which are one group. */
  reason: text,
  count: integer,
});

export type RejectReasons = TypeOf<typeof rejectReasons>;
export const rejectReasons = object({ items: list(rejectReason), hasMore: boolean });
