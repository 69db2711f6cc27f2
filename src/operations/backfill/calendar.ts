import type { Job } from "../../definition/job.ts";
import { parametersSchema } from "../../definition/parameters.ts";
import { Timetable } from "../../definition/timetable.ts";
import { PARENT, replayNumberOf, RUN_ID, SCHEDULED_TIME, type JobParameter } from "../../domain/job-parameters.ts";
import { lastExecutionOfWork } from "../../engine/work/same-work.ts";
import { executionsByDay, firstDayOf, listBackfills } from "../../repository/backfills.ts";
import { searchExecutions } from "../../repository/history/execution-search.ts";
import { loadExecutionStates, type ExecutionState } from "../../repository/history/execution-state.ts";
import { findExecutions, lastPurgedSuccesses, loadParameters } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import { batchesOf, repositoryTime } from "../../repository/rows.ts";
import { rangeOf } from "./accepted.ts";
import { DAY_MS, launchFor, valuesBetween } from "./values.ts";

export interface Day {
  readonly day: string;
  /** It is `missing` if a run was due and there is none, and `none` if none was due. */
  readonly state: "complete" | "running" | "failed" | "stopped" | "abandoned" | "queued" | "missing" | "none";
  readonly executionId: number | null;
}

export interface Calendar {
  /** The parameter that names the day. Without one there are no days. */
  readonly parameter: string | null;
  /** The other parameters that the job's last run had to be given, with the day's name in braces for the day. */
  readonly parameters: Readonly<Record<string, string>>;
  readonly days: readonly Day[];
  /** How many values the job's backfills have yet to finish. */
  readonly backlog: number;
}

interface CalendarRequest {
  readonly name: string;
  /** Its definition, if that is at hand. */
  readonly job: Job | undefined;
  readonly parameter: string | undefined;
  readonly range: readonly [first: string, last: string];
}

export async function calendar(
  store: Store,
  { name, job, parameter: asked, range }: CalendarRequest,
): Promise<Calendar> {
  const latest = await latestParameters(store, name);
  const declared = Object.entries((job && parametersSchema(job)?.properties) ?? {}).find(
    ([, { format }]) => format === "date",
  );
  const parameter = asked ?? latest.find(({ text }) => dayIn(text))?.name ?? declared?.[0];
  if (parameter === undefined) return { parameter: null, parameters: {}, days: [], backlog: 0 };

  const parameters = templateOf(latest, parameter, job);
  const runs = await runsByDay(store, name, parameter, range);
  const isDue = await dueDays(store, name, job, parameter, range);
  const backfills = (await listBackfills(store)).filter((each) => each.job === name);
  const queued = backfills.flatMap((each) => rangeOf(each).values.slice(each.done));
  const isPurged = (await lastPurgedSuccesses(store)).some((each) => each.name === name);
  const days: Day[] = [];
  for (const day of valuesBetween(...range)) {
    const run =
      runs.get(day) ?? (isPurged && job ? await purgedRun(store, job, { parameter, parameters }, day) : undefined);
    const state = queued.includes(day) ? "queued" : isDue(day) ? "missing" : "none";
    days.push({ day, state, executionId: null, ...run });
  }
  return { parameter, parameters, days, backlog: queued.length };
}

/** The day that a parameter's text is, as a string or as a Date. */
function dayIn(text: string): string | undefined {
  return /^(\d{4}-\d\d-\d\d)(T00:00:00.000Z)?$/.exec(text)?.[1];
}

/** Those that identify the job's newest run, and that its launcher gave. */
async function latestParameters(store: Store, job: string): Promise<JobParameter[]> {
  const recent = await findExecutions(store, await searchExecutions(store, { job }, 20));
  const { id = 0 } = recent.find(({ parameters }) => replayNumberOf(parameters) === undefined) ?? {};
  const stored = (await loadParameters(store, [id])).get(id) ?? [];
  return stored.filter(({ name, identifying }) => identifying && ![PARENT, RUN_ID, SCHEDULED_TIME].includes(name));
}

function templateOf(latest: readonly JobParameter[], parameter: string, job: Job | undefined): Record<string, string> {
  const day = dayIn(latest.find(({ name }) => name === parameter)?.text ?? "");
  const schema = job && parametersSchema(job);
  const isGiven = ({ name, type, text }: JobParameter): boolean =>
    name !== parameter &&
    type !== "redacted" &&
    type !== "encoded" &&
    text !== String(schema?.properties?.[name]?.default);
  return Object.fromEntries(
    latest.filter(isGiven).map(({ name, text }) => [name, day ? text.split(day).join(`{${parameter}}`) : text]),
  );
}

const STATES: Readonly<Record<ExecutionState["state"], Day["state"]>> = {
  FAILED: "failed",
  CRASHED: "failed",
  SILENT: "failed",
  UNKNOWN: "failed",
  STOPPED: "stopped",
  STARTING: "running",
  STARTED: "running",
  STOPPING: "running",
  COMPLETED: "complete",
  ABANDONED: "abandoned",
};

/** A day with several instances, as for several regions, shows the one that needs attention first. One that was undone is no run. */
async function runsByDay(
  store: Store,
  job: string,
  parameter: string,
  range: CalendarRequest["range"],
): Promise<Map<string, Omit<Day, "day">>> {
  const days = new Map(
    (await executionsByDay(store, job, parameter, range)).map(({ id, text }) => [id, dayIn(text) ?? ""]),
  );
  const executions: ExecutionState[] = [];
  for (const ids of batchesOf([...days.keys()])) executions.push(...(await loadExecutionStates(store, ids)));
  const rank = ({ state }: ExecutionState): number => Object.keys(STATES).indexOf(state);
  // A later entry of a map replaces an earlier one.
  const ranked = executions
    .filter(({ exitCode }) => exitCode !== "UNDONE")
    .sort((a, b) => rank(b) - rank(a) || a.id - b.id);
  return new Map(ranked.map(({ id, state }) => [days.get(id) ?? "", { state: STATES[state], executionId: id }]));
}

/** A purge keeps no parameters, but it does keep which work is over. */
async function purgedRun(
  store: Store,
  job: Job,
  range: Parameters<typeof launchFor>[1],
  day: string,
): Promise<Pick<Day, "state"> | undefined> {
  const launch = await launchFor(job, range, day).catch(() => undefined);
  const last = launch && (await lastExecutionOfWork(store, job, launch.stored));
  return last && { state: STATES[last.status] };
}

/** How far a tick may be from the day that it is for. */
const MOST_LAG_DAYS = 35;

/**
 * A day is due from the job's first on, if a tick that has passed is for it. For a job whose schedules name no days,
 * every day before today is.
 */
async function dueDays(
  store: Store,
  name: string,
  job: Job | undefined,
  parameter: string,
  [from, to]: CalendarRequest["range"],
): Promise<(day: string) => boolean> {
  const [first, now] = [await firstDayOf(store, name, parameter), await repositoryTime(store)];
  const scheduled = new Set<string | undefined>();
  for (const { cron, timeZone = "UTC", params } of job?.schedules ?? []) {
    if (typeof params !== "function") continue;
    const timetable = new Timetable(cron, timeZone, `Job "${name}", schedule "${cron}"`);
    const end = Math.min(now, Date.parse(to) + MOST_LAG_DAYS * DAY_MS);
    // Twice a day finds a tick on each day of any zone, without going through those of every minute.
    for (let after = Date.parse(from) - MOST_LAG_DAYS * DAY_MS; after < end; after += DAY_MS / 2) {
      const time = timetable.after(after);
      if (time === undefined || time > now) break;
      const value: unknown = Reflect.get(Object(params(timetable.tickAt(time))), parameter);
      scheduled.add(dayIn(value instanceof Date ? value.toISOString() : String(value)));
    }
  }
  scheduled.delete(undefined);
  const today = new Date(now).toISOString().slice(0, 10);
  return (day) => first !== undefined && day >= first && (scheduled.size > 0 ? scheduled.has(day) : day < today);
}
