import type { Job } from "../definition/job.ts";
import { parametersSchema } from "../definition/parameters.ts";
import { declaredSecrets } from "../definition/secrets.ts";
import { isSecretName } from "../domain/job-parameters.ts";
import { redact } from "../secrets/redact.ts";
import { itemToJson } from "../domain/reject.ts";
import { listSchedules } from "../operations/schedules/schedule-states.ts";
import type * as Api from "./api-types.ts";
import type { Services } from "./services.ts";

export function jobList({ runner }: Services): Api.Items<Api.RegisteredJob> {
  return { items: [...runner.jobs.values()].map(jobView).sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

function jobView(job: Job): Api.RegisteredJob {
  const schema = parametersSchema(job);
  const properties = Object.entries(schema?.properties ?? {});
  const hidden = properties
    .filter(
      ([name, { type = "string" }]) => isSecretName(name) && job.secrets?.[name] !== false && type.includes("string"),
    )
    .map(([name]) => name);
  // A default may have come from the environment, and a form that sent it back with stars in it would be refused.
  const shown = properties.map(([name, { default: value, ...rest }]) => {
    const text = itemToJson(value);
    return [name, hidden.includes(name) || redact(text) !== text ? rest : { ...rest, default: value }] as const;
  });
  const safe: object | null = schema ? { ...schema, properties: Object.fromEntries(shown) } : null;
  return {
    name: job.name,
    restartable: job.restartable !== false,
    nonIdentifying: job.nonIdentifying ?? [],
    secrets: Object.entries(declaredSecrets(job)).map(([name, variable]) => ({ name, variable })),
    hidden,
    schema: safe as Api.RegisteredJob["schema"],
  };
}

export async function scheduleList({ store }: Services): Promise<Api.Items<Api.Schedule>> {
  const items = (await listSchedules(store)).map(({ job, name, cron, timeZone, next, last, error }) => ({
    job,
    name,
    cron,
    timeZone,
    error,
    next: next?.toISOString() ?? null,
    last: last && { ...last, time: last.time.toISOString() },
  }));
  return { items };
}

export async function workerList({ explorer }: Services): Promise<Api.Items<Api.Worker>> {
  const items = (await explorer.workers()).map(
    ({ id, host, pid, jobs, queue, pool, slots, busy, status, ...times }) => ({
      id,
      host,
      pid,
      jobs,
      queue,
      pool,
      slots,
      busy,
      status,
      startTime: times.startTime.toISOString(),
      lastSeen: times.lastSeen.toISOString(),
    }),
  );
  return { items };
}

export async function lockList({ explorer }: Services): Promise<Api.Items<Api.Lock>> {
  return { items: (await explorer.locks()).map((lock) => ({ ...lock, since: lock.since.toISOString() })) };
}
