import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { EndStatus } from "../../domain/batch-status.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import type { Ownership } from "./ownership.ts";

export interface Outcome {
  readonly status: EndStatus;
  readonly code: string;
}

/** Stands for the outcome of a step that is to be asked for it again, without doing its committed work again. */
export const REOPENED = { status: "REOPENED", code: "" } as const;

/** Says that a branch of a split has changed the key `code` of the job's context. */
interface ChangedKey {
  readonly status: "CHANGED";
  readonly code: string;
}

export type TrailEntry = Outcome | typeof REOPENED | ChangedKey;

/** The outcomes that an instance's flow has acted on, by place. A restart follows them in place of running again. */
export type Trail = Map<string, TrailEntry>;

/** The outcome to record at each place, or null to forget the one that is there. */
export type TrailChanges = ReadonlyMap<string, TrailEntry | null>;

export async function loadTrail({ database, tables }: Store, instanceId: number): Promise<Trail> {
  const rows = await database.query<TrailEntry & { place: string }>(sql`
    select place as place, status as status, exit_code as code from ${tables.trail} where job_instance_id = ${instanceId}`);
  return new Map(rows.map(({ place, ...outcome }) => [place, outcome]));
}

export function changeTrail({ store, instanceId }: Ownership, tx: DatabaseTransaction, changes: TrailChanges): void {
  const { tables } = store;
  for (const [place, outcome] of changes) {
    tx.defer(sql`delete from ${tables.trail} where job_instance_id = ${instanceId} and place = ${place}`);
    if (!outcome) continue;
    tx.defer(sql`
      insert into ${tables.trail} (job_instance_id, place, status, exit_code)
      values (${instanceId}, ${place}, ${outcome.status}, ${outcome.code})`);
  }
}
