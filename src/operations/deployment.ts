import type { Timetable } from "../definition/timetable.ts";
import type { DeclaredSchedule, ScheduleRow, Standing } from "../repository/launches/schedules.ts";
import { dueUpTo, firstDue, timetableOf } from "./due-ticks.ts";

/** A schedule that is declared again within this time has been rolled back to. After it, it counts as new. */
const ROLLBACK_MS = 86_400_000;

/**
 * A job's stored schedules, once `declared` have taken their place at `now`. One that is no longer declared is retired,
 * and stays for as long as it owes ticks, has a run going, or may be rolled back to.
 */
export function deploy(
  stored: readonly ScheduleRow[],
  declared: readonly DeclaredSchedule[],
  now: number,
): (DeclaredSchedule & Standing)[] {
  const isDeclared = (key: string | null): boolean => declared.some((each) => each.key === key);
  const kept = stored.filter(
    (row) => now - (row.retired ?? now) < ROLLBACK_MS || row.busy > 0 || firstDue(row, now) !== undefined,
  );
  const current = kept.filter(({ retired }) => retired === null);
  const leaving = current.filter(({ key }) => !isDeclared(key));
  const arriving = declared.filter(({ key }) => !current.some((row) => row.key === key));

  // A successor runs ticks with its own parameters, so a named schedule needs one with its name or its times.
  const replacementOf = (old: DeclaredSchedule): DeclaredSchedule | undefined =>
    arriving.find(({ key }) => kept.some((row) => row.key === key && row.successor === old.key)) ??
    arriving.find(({ name }) => name === old.name) ??
    arriving.find((each) => haveSameTimes(each, old)) ??
    (old.name === old.cron && leaving.length === 1 && arriving.length === 1 ? arriving[0] : undefined);
  const successorOf = (row: ScheduleRow): string | null => {
    if (isDeclared(row.successor)) return row.successor;
    const standIn = row.retired === null ? row : leaving.find(({ key }) => key === row.successor);
    return (standIn && replacementOf(standIn)?.key) ?? null;
  };

  // A schedule that only has a new name takes the ticks of the old one as its own.
  const renamed = leaving.filter((row) =>
    arriving.some((each) => each.key === successorOf(row) && haveSameTimes(each, row)),
  );

  const settledOf = (schedule: DeclaredSchedule): number => {
    const { key } = schedule;
    const own = kept.find((row) => row.key === key);
    const owing = own && (own.retired === null || firstDue(own, now) !== undefined) ? [own] : [];
    const continued = [...owing, ...renamed.filter((row) => successorOf(row) === key)];
    if (continued.length > 0) return Math.min(...continued.map(({ settled }) => settled));
    if (!own) {
      const replaced = leaving.filter((row) => successorOf(row) === key);
      return Math.min(now, ...replaced.map((row) => startAfter(row, schedule, now)));
    }
    // After a rollback it goes on where it left off, but for the time that its stand-ins have had ticks for.
    const covered = kept
      .filter((row) => row !== own && successorOf(row) === key)
      .map((row) => (firstDue(row, now) === undefined ? row.tick : timetableOf(row).upTo(dueUpTo(row, now))) ?? 0);
    return Math.max(own.settled, ...covered);
  };

  return [
    ...declared.map((each) => ({ ...each, settled: settledOf(each), retired: null, successor: null })),
    ...kept
      .filter(({ key }) => !isDeclared(key))
      .map((row) => {
        const settled = renamed.includes(row) ? Math.max(row.settled, now) : row.settled;
        return { ...row, settled, retired: row.retired ?? now, successor: successorOf(row) };
      }),
  ];
}

/** From when new times count: from now, unless that would leave a day on which both have a tick without any. */
function startAfter(old: DeclaredSchedule, schedule: DeclaredSchedule, now: number): number {
  const [before, after] = [timetableOf(old), timetableOf(schedule)];
  const dayOf = (times: Timetable, time: number | undefined): string =>
    time === undefined ? "" : times.tickAt(time).day;
  const passed = after.upTo(now);
  const day = dayOf(after, passed);
  const isStillOwed = dayOf(before, before.after(now)) === day && dayOf(before, before.upTo(now)) !== day;
  return passed && isStillOwed && dayOf(after, after.after(now)) !== day ? passed - 1 : now;
}

function haveSameTimes(a: DeclaredSchedule, b: DeclaredSchedule): boolean {
  return a.cron === b.cron && a.timeZone === b.timeZone;
}
