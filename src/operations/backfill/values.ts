import { storedParameters, type Job } from "../../definition/job.ts";
import { readParameters, textsOf } from "../../definition/parameter-texts.ts";
import { resolveParameters } from "../../definition/parameters.ts";
import type { JobParameter, JobParameters } from "../../domain/job-parameters.ts";
import { JobParametersError } from "../../errors/errors.ts";

/** What a backfill runs. */
export interface BackfillRange {
  /** The parameter that differs from run to run. */
  readonly parameter: string;
  /** Its values, in order: a list, or a text of values and ranges with commas, such as `"2026-03-01..2026-03-31"`. */
  readonly values: string | readonly unknown[];
  /** The job's other parameters. In a text, the varying one's name in braces stands for its value: `"in/{day}.csv"`. */
  readonly parameters?: JobParameters | undefined;
  /** How many run at once. Default 1. */
  readonly parallel?: number | undefined;
}

export const DAY_MS = 86_400_000;
const MOST_VALUES = 10_000;
const MOST_AT_ONCE = 100;

const RANGE = /^(\d[\d-]*)\.\.(\d[\d-]*)$/;

export function hasRange(text: string): boolean {
  return text.split(",").some((part) => RANGE.test(part));
}

/** The kinds of value that a range may have, each as a count and back. */
const SCALES: readonly (readonly [toCount: (text: string) => number, toText: (count: number) => string])[] = [
  [(day) => Date.parse(`${day}T00:00Z`) / DAY_MS, (count) => new Date(count * DAY_MS).toISOString().slice(0, 10)],
  [
    (month) => 12 * Number(month.slice(0, 4)) + Number(month.slice(5)) - 1,
    (count) => `${Math.floor(count / 12)}-${String((count % 12) + 1).padStart(2, "0")}`,
  ],
  // Such digits are a day or a month without its hyphens, and counting would give the 32nd or the 13th.
  [(number) => (/^(19|20)\d\d[01]\d([0-3]\d)?$/.test(number) ? Number.NaN : Number(number)), String],
];

/** The days, months or whole numbers from one to another, both included. */
export function valuesBetween(first: string, last: string): string[] {
  for (const [toCount, toText] of SCALES) {
    const [from, to] = [toCount(first), toCount(last)];
    if (!Number.isSafeInteger(from) || !Number.isSafeInteger(to) || toText(from) !== first || toText(to) !== last)
      continue;
    if (to < from) throw new JobParametersError(`The range ${first}..${last} ends before it starts.`);
    if (to - from >= MOST_VALUES) throw tooMany();
    return Array.from({ length: to - from + 1 }, (_, at) => toText(from + at));
  }
  throw new JobParametersError(
    `${first}..${last} is no range. Give two days that exist, as in 2026-02-01..2026-02-28, two months, or two whole numbers.`,
  );
}

function tooMany(): Error {
  return new JobParametersError(`A backfill has at most ${MOST_VALUES} values.`);
}

/** The values of a range, each once. It refuses one that could not be run. */
export function valuesOf(job: Job, { parameter, values, parameters = {}, parallel = 1 }: BackfillRange): unknown[] {
  const expand = (part: string): string[] => {
    const [, first, last] = RANGE.exec(part) ?? [];
    if (first && last) return valuesBetween(first, last);
    if (part !== "" && !/^[\d-]*\.\.[\d.-]*$/.test(part)) return [part];
    throw new JobParametersError(
      `"${parameter}" takes values or ranges such as FIRST..LAST, with commas, and "${part}" is neither.`,
    );
  };
  const all = [...new Set(typeof values === "string" ? values.split(",").flatMap(expand) : values)];
  if (all.length > MOST_VALUES) throw tooMany();
  if (parameter in parameters) throw new JobParametersError(`Parameter "${parameter}" is given twice.`);
  if (job.nonIdentifying?.includes(parameter)) {
    throw new JobParametersError(
      `"${parameter}" does not identify an instance of job "${job.name}", so only its first value would run.`,
    );
  }
  if (!Number.isInteger(parallel) || parallel < 1 || parallel > MOST_AT_ONCE) {
    throw new JobParametersError(`A backfill runs 1 to ${MOST_AT_ONCE} at once, not ${parallel}.`);
  }
  return all;
}

/** One run of a backfill. */
export interface ValueLaunch {
  /** What to launch it with. */
  readonly given: JobParameters;
  /** What its work is known by. */
  readonly stored: readonly JobParameter[];
}

/** A text is read as `run` reads it, so that the same words ask for the same work. */
export async function launchFor(
  job: Job,
  { parameter, parameters = {} }: Omit<BackfillRange, "values">,
  value: unknown,
): Promise<ValueLaunch> {
  const [text = ""] = textsOf([], { value }).get("value") ?? [];
  const filled = Object.entries(parameters).map(([name, each]) => [
    name,
    typeof each === "string" ? each.split(`{${parameter}}`).join(text) : each,
  ]);
  const all: JobParameters = { ...Object.fromEntries(filled), [parameter]: value };
  const given = await readParameters(job, textsOf([], all), all);
  return { given, stored: storedParameters(job, await resolveParameters(job, given)) };
}
