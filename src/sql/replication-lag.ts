import { dialectOf } from "../database/dialect.ts";
import type { StepIdentity, StepScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import type { Throttle } from "../item/throttle.ts";
import { pause } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { DatabaseOption } from "./database.ts";

export interface ReplicationLagOptions extends DatabaseOption {
  /** The `application_name` of each standby to wait for. The default is all that are connected, and at least one. */
  readonly standbys?: readonly string[];
}

/** How far the primary had written its log at some time. */
interface Sample {
  readonly time: number;
  readonly written: bigint;
}

const LOOK_EVERY_MS = 200;
const LOG_EVERY_MS = 30_000;

/**
 * A throttle that waits until PostgreSQL's standbys have replayed all that was written more than `max` ago. It compares
 * positions in the log, because the server's own `replay_lag` stands still between a standby's reports.
 */
export function replicationLag(max: Duration, options: ReplicationLagOptions = {}): Throttle {
  const allowed = milliseconds(max, "replicationLag: the greatest lag");
  checkKeys(options, ["standbys", "database"], "replicationLag");
  const { standbys } = options;
  if (standbys !== undefined && !(Array.isArray(standbys) && standbys.length > 0)) {
    throw new JobDefinitionError('replicationLag: standbys is a list of names, as in ["reporting"].');
  }
  const unreplayed = new WeakMap<StepIdentity, readonly Sample[]>();
  return async (scope) => {
    const first = await look(options, scope);
    let samples = [...(unreplayed.get(scope.step) ?? []), { time: performance.now(), written: first.written }];
    for (let seen = first, logged = -Infinity; ; seen = await look(options, scope)) {
      const { replayed, slowest } = seen;
      samples = samples.filter(({ written }) => written > replayed);
      unreplayed.set(scope.step, samples);
      const now = performance.now();
      if (!samples[0] || now - samples[0].time < allowed) return;
      if (now - logged >= LOG_EVERY_MS) {
        scope.log.info(`The step waits for replication: ${slowest ?? "no standby is connected"}.`);
        logged = now;
      }
      await pause(LOOK_EVERY_MS, scope.signal);
    }
  };
}

/** The position of the primary, and that of the standby which is furthest behind. One that is away has replayed nothing. */
async function look(
  { database: named, standbys }: ReplicationLagOptions,
  scope: StepScope,
): Promise<{ written: bigint; replayed: bigint; slowest: string | undefined }> {
  const database = named ? await scope.connect(named) : scope.target;
  const query = dialectOf(database).replication;
  if (!query)
    throw new JobDefinitionError(`replicationLag is for PostgreSQL, and this database is ${database.dialect}.`);
  const rows = await database.sql<{
    written: string;
    name: string;
    replayed: string | null;
    isHidden: boolean;
  }>`${query}`;
  if (rows.some(({ isHidden }) => isHidden)) {
    throw new JobDefinitionError(
      "replicationLag may not see the standbys. Run: GRANT pg_read_all_stats TO the job's role",
    );
  }
  const written = BigInt(rows[0]?.written ?? 0);
  const watched = rows.filter(({ name, replayed }) => replayed !== null && (standbys?.includes(name) ?? true));
  const away = standbys?.find((standby) => !watched.some(({ name }) => name === standby));
  if (away !== undefined) return { written, replayed: 0n, slowest: `standby "${away}" is not connected` };
  const [last] = watched;
  return { written, replayed: BigInt(last?.replayed ?? 0), slowest: last && `standby "${last.name}" is behind` };
}
