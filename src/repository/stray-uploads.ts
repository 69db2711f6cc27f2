import { dialectOf } from "../database/dialect.ts";
import { sql, type Sql } from "../domain/sql.ts";
import { ownerOf } from "../domain/staged-outputs.ts";
import { messageOf } from "../errors/errors.ts";
import type { Log } from "../secrets/log.ts";
import type { Stores } from "../stores/file-store.ts";
import { storeOf } from "../stores/store-of.ts";
import { checkpointKey } from "./checkpoints/checkpoint.ts";
import type { Store } from "./job-repository.ts";
import { repositoryTime } from "./rows.ts";

// No store can refuse the first request of an upload on the ground that its process has been replaced. A process that wakes
// after its successor has cleaned up removes what it then begins, unless it is killed. So the clean-up is repeated later.

/** An output for which a step may have left something in a store. */
export interface Leftover {
  readonly instanceId: number;
  readonly place: string;
  readonly stepKey: string;
}

/** An output that has been cleaned up while the owner of an epoch before `epoch` may have been alive. */
export interface Stray extends Leftover {
  readonly epoch: number;
}

/** For how long each launch of the job repeats the clean-up. A purge does so a last time. */
const SWEPT_FOR_MS = 7 * 24 * 3600_000;

export async function recordStray(
  store: Store,
  { instanceId, place, stepKey }: Leftover,
  epoch: number,
): Promise<void> {
  const until = (await repositoryTime(store)) + SWEPT_FOR_MS;
  const key = [sql`job_instance_id`, sql`place_key`, sql`checkpoint_key`];
  await store.database.execute(sql`
    insert into ${store.tables.strayUpload} (${sql.join(key)}, place, before_epoch, until_ms)
    values (${instanceId}, ${checkpointKey(place)}, ${stepKey}, ${place}, ${epoch}, ${until})
    ${dialectOf(store.database).onConflict(key, [sql`before_epoch`, sql`until_ms`])}`);
}

export function straysOf(store: Store, instanceIds: readonly number[]): Promise<Stray[]> {
  return findStrays(store, sql`job_instance_id in (${sql.join(instanceIds)})`);
}

export function discardUploads({ place, stepKey, epoch }: Stray, stores: Stores | undefined): Promise<void> {
  return storeOf(place, { stores }).discard(place, { owner: ownerOf(place, stepKey), epoch });
}

/** Repeats the clean-ups of a job's recent instances. One that fails is left to a purge, so that it slows only one launch. */
export async function sweepStrays(
  store: Store,
  { name, stores }: { readonly name: string; readonly stores?: Stores | undefined },
  log: Log,
): Promise<void> {
  const { database, tables } = store;
  const isOfJob = sql`(select job_name from ${tables.instance} i where i.job_instance_id = s.job_instance_id) = ${name}`;
  const strays = await findStrays(store, isOfJob);
  const now = strays.length > 0 ? await repositoryTime(store) : 0;
  for (const stray of strays.filter(({ until }) => until > now)) {
    await discardUploads(stray, stores).catch((error: unknown) => {
      log.warn(`An earlier run may have left a hidden upload for ${stray.place}. ${messageOf(error)}`);
      return database.execute(sql`
        update ${tables.strayUpload} set until_ms = 0
        where job_instance_id = ${stray.instanceId} and place_key = ${checkpointKey(stray.place)}`);
    });
  }
}

function findStrays({ database, tables }: Store, where: Sql): Promise<(Stray & { until: number })[]> {
  return database.query(sql`
    select job_instance_id as "instanceId", place as place, checkpoint_key as "stepKey", before_epoch as epoch,
      until_ms as "until"
    from ${tables.strayUpload} s where ${where}`);
}
