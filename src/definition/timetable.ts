import { Cron } from "croner";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import type { Tick } from "./job.ts";

/** The times that a cron expression names in a zone, in milliseconds. */
export class Timetable {
  readonly #cron: Cron;
  readonly #days: Intl.DateTimeFormat;

  /** `what` names the schedule in an error. */
  constructor(cron: string, timeZone: string, what: string) {
    try {
      this.#days = new Intl.DateTimeFormat("en-US", { timeZone, year: "numeric", month: "2-digit", day: "2-digit" });
      // With this rule "30 2,14 * * *" runs twice on every day of the year, like two schedules of one time each.
      this.#cron = new Cron(cron, { timezone: timeZone, mode: "5-or-6-parts", fixedTimeRule: "no-wildcard" });
    } catch (cause) {
      throw new JobDefinitionError(`${what}: ${messageOf(cause)}`, { cause });
    }
    if (this.after(Date.now()) === undefined) throw new JobDefinitionError(`${what} never falls due.`);
  }

  /** The first tick later than `time`. */
  after(time: number): number | undefined {
    return this.#cron.nextRun(new Date(time))?.getTime();
  }

  /** The last tick that is not later than `time`. */
  upTo(time: number): number | undefined {
    const nextSecond = Math.floor(time / 1000) * 1000 + 1000;
    return this.#cron.previousRuns(1, new Date(nextSecond))[0]?.getTime();
  }

  /** The last two ticks that are not later than `time`, and the two after them. */
  around(time: number): Tick[] {
    const [last, next] = [this.upTo(time), this.after(time)];
    const times = [last && this.upTo(last - 1), last, next, next && this.after(next)];
    return times.flatMap((each) => (each === undefined ? [] : [this.tickAt(each)]));
  }

  tickAt(time: number): Tick {
    const { year, month, day } = Object.fromEntries(
      this.#days.formatToParts(time).map(({ type, value }) => [type, value]),
    );
    return { time: new Date(time), day: `${year}-${month}-${day}` };
  }
}
