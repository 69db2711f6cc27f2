import { messageOf } from "../errors/errors.ts";
import { advanceBackfills, storeBackfill } from "../operations/backfill/accepted.ts";
import { calendar } from "../operations/backfill/calendar.ts";
import { DAY_MS } from "../operations/backfill/values.ts";
import { registeredJob } from "../operations/job-runner.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import type * as Api from "./api-types.ts";
import { checkValue, invalidRequest, readBody } from "./http.ts";
import type { Services } from "./routes.ts";

export async function acceptBackfill({ store, runner, log }: Services, request: Request): Promise<{ values: number }> {
  const { job, parameter, values, parameters = {}, parallel = 1, ...others } = await readBody(request);
  const hasValues = typeof values === "string" || Array.isArray(values);
  const hasNames = typeof job === "string" && typeof parameter === "string";
  if (
    !hasNames ||
    !hasValues ||
    !isPlainObject(parameters) ||
    typeof parallel !== "number" ||
    Object.keys(others).length > 0
  ) {
    throw invalidRequest(
      'A backfill is { "job": name, "parameter": name, "values": "FIRST..LAST" or a list }, with perhaps "parameters": { … } ' +
        'and "parallel": count, and no more.',
    );
  }
  checkValue({ values, parameters }, "backfill", 0);
  const count = await storeBackfill(store, registeredJob(runner.jobs, job), {
    parameter,
    values,
    parameters,
    parallel,
  });
  advanceBackfills(store, runner, log).catch((error: unknown) =>
    log.error(`A backfill could not start: ${messageOf(error)}`),
  );
  return { values: count };
}

export function requiredJob(name: string | undefined): string {
  if (name === undefined) throw invalidRequest('"job" is required.');
  return name;
}

const MOST_DAYS = 400;

export function calendarOf(
  { store, runner }: Services,
  query: Partial<{ job: string; parameter: string; from: Date; to: Date }>,
): Promise<Api.Calendar> {
  const name = requiredJob(query.job);
  const inMonth = (time: Date, later: number, day: number): Date =>
    new Date(Date.UTC(time.getUTCFullYear(), time.getUTCMonth() + later, day));
  const { to = inMonth(new Date(), 1, 0), from = inMonth(to, -2, 1), parameter } = query;
  if (to.getTime() - from.getTime() >= MOST_DAYS * DAY_MS)
    throw invalidRequest(`A calendar has at most ${MOST_DAYS} days.`);
  const range = [from.toISOString().slice(0, 10), to.toISOString().slice(0, 10)] as const;
  return calendar(store, { name, job: runner.jobs.get(name), parameter, range });
}
