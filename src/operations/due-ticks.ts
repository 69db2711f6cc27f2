import { Timetable } from "../definition/timetable.ts";
import type { DeclaredSchedule, Standing } from "../repository/launches/schedules.ts";

type Times = Pick<DeclaredSchedule, "job" | "name" | "cron" | "timeZone">;

const timetables = new Map<string, Timetable>();

/** Throws if the expression or the zone is wrong. Each is parsed once, since schedules are looked at all the time. */
export function timetableOf({ job, name, cron, timeZone }: Times): Timetable {
  const key = `${timeZone} ${cron}`;
  const timetable = timetables.get(key) ?? new Timetable(cron, timeZone, `Job "${job}", schedule "${name}"`);
  timetables.set(key, timetable);
  return timetable;
}

/** The time up to which a schedule's ticks are due. */
export function dueUpTo({ retired }: Standing, now: number): number {
  return Math.min(now, retired ?? now);
}

/** The oldest tick that is due. */
export function firstDue(schedule: Times & Standing, now: number): number | undefined {
  const first = timetableOf(schedule).after(schedule.settled);
  return first !== undefined && first <= dueUpTo(schedule, now) ? first : undefined;
}

const MOST_COUNTED = 100;

/** Says how many ticks of a schedule are due, of which `first` is the oldest. */
export function describeDue(schedule: Times & Standing, first: number, now: number): string {
  const timetable = timetableOf(schedule);
  const last = Math.max(first, timetable.upTo(dueUpTo(schedule, now)) ?? first);
  if (last === first) return `The tick of ${iso(first)} is due`;
  let [count, time] = [1, first];
  for (; time < last && count < MOST_COUNTED; count++) time = timetable.after(time) ?? last;
  return `${time < last ? "More than " : ""}${count} ticks are due, from ${iso(first)} to ${iso(last)}`;
}

export function iso(time: number): string {
  return new Date(time).toISOString();
}
