import { storedParameters, type Job, type Schedule, type Tick } from "../../definition/job.ts";
import { resolveParameters } from "../../definition/parameters.ts";
import { Timetable } from "../../definition/timetable.ts";
import type { JobParameter, JobParameters } from "../../domain/job-parameters.ts";
import { JobParametersError } from "../../errors/errors.ts";
import { daysIn, workParameters } from "./work-keys.ts";

// What a tick's parameters mean is found by asking the job's schedules what they give for other ticks.

const DAY_MS = 86_400_000;

/** A tick's parameters name its work if the ticks around it, of all the job's schedules, give others. */
export async function recurrenceOfTick(
  job: Job,
  work: readonly JobParameter[],
  time: number,
): Promise<"once" | "perhaps again" | "each time"> {
  const isDated = daysIn(work).length > 0;
  if (!isDated && !job.schedules?.some(({ params }) => typeof params === "function" && params.length > 0))
    return "each time";
  const alike = await ticksThatGive(job, work, time);
  // Parameters without a date may come round again, as a weekday does.
  if (alike.length === 1) return isDated ? "once" : "perhaps again";
  if (alike.length === 0) return isDated ? "perhaps again" : "each time";
  return clockDateIn(work, alike, time) === undefined ? "each time" : "perhaps again";
}

/** Refuses a tick that has been missed, and would take the date on which it is caught up for its own. */
export async function checkDateOfTick(job: Job, work: readonly JobParameter[], time: number): Promise<void> {
  const now = Date.now();
  if (now <= time || daysIn(work).length === 0) return;
  const alike = await ticksThatGive(job, work, time);
  const date = clockDateIn(work, alike, now);
  const own = alike.find(({ tick }) => tick.time.getTime() === time);
  if (date === undefined || !own) return;
  const { schedule, timetable, tick } = own;
  if (timetable.tickAt(now).day.startsWith(tick.day.slice(0, date.length))) return;
  // A date that does come from the tick may last for some ticks too, as the start of a week does.
  if (!(await gives(job, schedule, timetable.tickAt(time - 400 * DAY_MS), work))) return;
  throw new JobParametersError(
    `The tick of ${tick.day} was missed, and would now run for ${date}, since job "${job.name}" takes that date from the ` +
      "clock. Take it from the tick, as in params: ({ day }) => ({ day }), and the missed ticks will run. Or give them " +
      `up with "batchwright abandon --ticks ${job.name}".`,
  );
}

interface Given {
  readonly schedule: Schedule<unknown>;
  readonly timetable: Timetable;
  readonly tick: Tick;
}

/**
 * The day or month that was read from the clock at about `moment`, as a default is: it is the same for ticks that each
 * have a day or month of their own. A business day may lie some way off, as Friday does from the Tuesday after a holiday.
 */
function clockDateIn(work: readonly JobParameter[], alike: readonly Given[], moment: number): string | undefined {
  return daysIn(work).find((date) => {
    const periods = new Set(alike.map(({ tick }) => tick.day.slice(0, date.length)));
    const near = (date.length > "YYYY-MM".length ? 5 : 62) * DAY_MS;
    return periods.size === alike.length && Math.abs(Date.parse(date) - moment) < near;
  });
}

/** Of the ticks around `time`, those that give the parameters `work`. */
async function ticksThatGive(job: Job, work: readonly JobParameter[], time: number): Promise<Given[]> {
  const found: Given[] = [];
  for (const schedule of job.schedules ?? []) {
    const { cron, timeZone = "UTC" } = schedule;
    const timetable = new Timetable(cron, timeZone, `Job "${job.name}", schedule "${cron}"`);
    for (const tick of timetable.around(time)) {
      if (await gives(job, schedule, tick, work)) found.push({ schedule, timetable, tick });
    }
  }
  return found;
}

async function gives(
  job: Job,
  { params = {} }: Schedule<unknown>,
  tick: Tick,
  work: readonly JobParameter[],
): Promise<boolean> {
  // Types are left out, since a run's process may have been handed its parameters as text.
  const spell = (all: readonly JobParameter[]): string => JSON.stringify(all.map(({ name, text }) => [name, text]));
  try {
    // Whatever its schema takes, parameters are given by name.
    const given = (typeof params === "function" ? params(tick) : params) as JobParameters;
    const valid = await resolveParameters(job, given).catch(() => given);
    return spell(workParameters(storedParameters(job, valid))) === spell(work);
  } catch {
    // That tick gives no parameters, and will say so when it is due.
    return false;
  }
}
