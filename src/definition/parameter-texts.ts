import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isSecretName, SCHEDULED_TIME, type JobParameters } from "../domain/job-parameters.ts";
import { itemToJson } from "../domain/reject.ts";
import { JobParametersError } from "../errors/errors.ts";
import { redact } from "../secrets/redact.ts";
import { show } from "../values/bad-value.ts";
import { pathOf } from "../values/option-checks.ts";
import {
  beginsWithDay,
  isUnambiguousDate,
  readDate,
  READERS,
  readLists,
  type Reader,
} from "../values/text-readings.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { readSecrets, type Job } from "./job.ts";
import { invalidParameters, parameterOf, parametersSchema, type ParameterSchema } from "./parameters.ts";

type Issue = StandardSchemaV1.Issue;

/** The texts that were given for each parameter. */
export type ParameterTexts = ReadonlyMap<string, readonly string[]>;

/** Gathers the texts of `key=value` pairs, and of the values that a program has given. */
export function textsOf(
  pairs: readonly (readonly [name: string, text: string])[],
  given: JobParameters,
): ParameterTexts {
  const texts = new Map<string, string[]>();
  for (const [name, value] of [...pairs, ...Object.entries(given)]) {
    texts.set(name, [...(texts.get(name) ?? []), toText(value)]);
  }
  return texts;
}

/** `argument` without the password of a URL, or the value of a `key=value` whose key names a secret, unless that is a `$VARIABLE`. */
export function hideSecret(argument: string): string {
  const name = /^([\w.-]+)=(?!\$[A-Z_][A-Z\d_]*$)./s.exec(argument)?.[1];
  return name !== undefined && isSecretName(name) ? `${name}=***` : redact(argument);
}

/** Whether `argument` was copied from where it was shown, with the stars still in the place of its secret. */
function lacksSecret(argument: string): boolean {
  return argument.includes("***") && hideSecret(argument.replaceAll("***", "x")) === argument;
}

function toText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return value instanceof Date ? value.toISOString() : itemToJson(value);
}

/**
 * Turns texts into the values that the job's schema takes. JSON Schema narrows down what a text may mean, but has no
 * word for a bigint or a date, so the schema itself is asked which reading it accepts.
 * A value that a program has `given` is tried as it is, and then as its text.
 */
export async function readParameters(job: Job, all: ParameterTexts, given: JobParameters): Promise<JobParameters> {
  const properties = (all.size > 0 && parametersSchema(job)?.properties) || {};
  const readings = new Map<string, unknown[]>();
  for (const [name, texts] of all) {
    // With stars for its secret, the parameter would name a new instance, which would repeat the committed work.
    if (texts.some((text) => lacksSecret(`${name}=${text}`)))
      throw new JobParametersError(`Put the secret in parameter "${name}" back in the place of ***.`);
    if (name === SCHEDULED_TIME) continue;
    const schema = job.params ? properties[name] : { type: "string" };
    const types = typesOf(schema);
    if (texts.length > 1 && types.length > 0 && !types.includes("array")) {
      throw new JobParametersError(`Parameter "${name}" is given ${texts.length} times, and takes one value.`);
    }
    // A given value is first tried as it is, since its text cannot tell null from "null". Without a schema it is always
    // text, so that it names the same instance as on a command line.
    const asGiven = job.params && Object.hasOwn(given, name) && typeof given[name] !== "string" ? [given[name]] : [];
    const found = [...asGiven, ...readingsOf(texts, schema)];
    // Text that spells no such value is passed on as it is, for the schema to refuse in its own words.
    readings.set(name, found.length > 0 ? found : [texts[0]]);
  }

  let params: JobParameters = Object.fromEntries([...readings].map(([name, [first]]) => [name, first]));
  for (const [name, values] of readings) {
    if (values.length > 1) params = { ...params, [name]: await bestReading(job, params, name, values) };
  }
  for (const name of readings.keys()) {
    if (await isCoercedToTrue(job, params, name)) params = { ...params, [name]: false };
  }
  if (job.params) await refuseBadDates(job, params, properties);
  const times = all.get(SCHEDULED_TIME);
  const time = times && (readingsOf(times, undefined).find((value) => value instanceof Date) ?? times);
  return time ? { ...params, [SCHEDULED_TIME]: time } : params;
}

async function validate(job: Job, params: JobParameters): Promise<StandardSchemaV1.Result<JobParameters>> {
  return (await job.params?.["~standard"].validate({ ...params, ...readSecrets(job) })) ?? { value: params };
}

/** What the schema has against `value` for one parameter, beside the others. */
async function issuesWith(job: Job, others: JobParameters, name: string, value: unknown): Promise<Issue[]> {
  const { issues = [] } = await validate(job, { ...others, [name]: value });
  return issues.filter((issue) => parameterOf(issue) === name);
}

/** The type that the schema wanted in the place of another. Zod and Valibot name it. */
function wantedType(issue: Issue): string | undefined {
  return "expected" in issue ? String(issue.expected).toLowerCase() : undefined;
}

/** A schema that coerces to boolean makes true of any text, even of one that says no. */
async function isCoercedToTrue(job: Job, params: JobParameters, name: string): Promise<boolean> {
  const text = params[name];
  if (typeof text !== "string" || !/^(false|no|off|0)$/i.test(text)) return false;
  const outputFor = async (value: unknown): Promise<unknown> => {
    const result = await validate(job, { ...params, [name]: value });
    return result.issues ? undefined : result.value[name];
  };
  return (await outputFor(text)) === true && (await outputFor(false)) === false;
}

/** The first value that the schema accepts. Failing that, the one with the fewest parts of a wrong type, whose refusal says the most. */
async function bestReading(job: Job, others: JobParameters, name: string, values: unknown[]): Promise<unknown> {
  let best = { value: values[0], wrong: Infinity };
  for (const value of values) {
    const issues = await issuesWith(job, others, name, value);
    if (issues.length === 0) return value;
    const mistyped = issues.filter(wantedType);
    const wrong = mistyped.some(({ path }) => path?.length === 1) ? Infinity : mistyped.length;
    if (wrong < best.wrong) best = { value, wrong };
  }
  return best.value;
}

/** Whether the parameter, or each item of it, is a Date, which JSON Schema cannot say. */
export async function takesDates(job: Job, name: string, schema: ParameterSchema): Promise<boolean> {
  const isList = typesOf(schema).includes("array");
  if (typesOf(isList ? itemsOf(schema) : schema).length > 0) return false;
  const issues = await issuesWith(job, {}, name, isList ? ["?"] : "?").catch(() => []);
  return issues.some((issue) => wantedType(issue) === "date");
}

/**
 * Refuses a text that is meant as a date and names none, together with all else that the schema refuses. A schema would
 * let some through: ISO 8601 has the year 26, and `new Date` makes a day in March of February 30.
 */
async function refuseBadDates(
  job: Job,
  params: JobParameters,
  properties: Readonly<Record<string, ParameterSchema>>,
): Promise<void> {
  const bad: Issue[] = [];
  for (const [name, value] of Object.entries(params)) {
    for (const { text, path, schema, withText } of textsIn(value, properties[name], [name])) {
      const issuesOf = async (other: string): Promise<Issue[]> =>
        (await issuesWith(job, params, name, withText(other))).filter((issue) => pathOf(issue) === pathOf({ path }));
      const form = await missedForm(text, schema, issuesOf);
      if (form) bad.push({ path, message: `It takes ${form}, not ${show(text)}` });
    }
  }
  if (bad.length === 0) return;
  const { issues = [] } = await validate(job, params);
  const covered = new Set(bad.map(pathOf));
  throw invalidParameters(job, [...bad, ...issues.filter((issue) => !covered.has(pathOf(issue)))]);
}

const DAY = "a day that exists, as in 2024-02-29";
const TIME = "a time with its zone, as in 2024-02-29T18:30:00Z";

/** How `text` should have been written, if it stands where a date does and is none. */
async function missedForm(
  text: string,
  schema: ParameterSchema | undefined,
  issuesOf: (text: string) => Promise<Issue[]>,
): Promise<string | undefined> {
  const format = schema?.format ?? schema?.anyOf?.find((each) => each.format)?.format;
  if (readDate(text)) return undefined;
  const isParsed = !Number.isNaN(Date.parse(text));
  if (format === "date" || format === "date-time") {
    // A word that the schema takes beside dates, such as "today", stays.
    const isBad = !beginsWithDay(text) && (isParsed || (await issuesOf(text)).length > 0);
    return isBad ? (format === "date" ? DAY : TIME) : undefined;
  }
  if (!isParsed && typesOf(schema).length > 0) return undefined;
  const issues = await issuesOf(text);
  const isDate =
    issues.length > 0
      ? issues.some((issue) => wantedType(issue) === "date")
      : isParsed && !isUnambiguousDate(text) && (await callsNewDate(text, issuesOf));
  return isDate ? `${DAY}, or ${TIME}` : undefined;
}

/** Such a schema takes the same instant in JavaScript's own spelling, and refuses that spelling with impossible figures. */
async function callsNewDate(text: string, issuesOf: (text: string) => Promise<Issue[]>): Promise<boolean> {
  const respelt = new Date(text).toUTCString();
  try {
    return (await issuesOf(respelt)).length === 0 && (await issuesOf(respelt.replace(/\d/g, "9"))).length > 0;
  } catch {
    // The job's own transform has met a text that it does not expect.
    return false;
  }
}

interface TextWithin {
  readonly text: string;
  readonly path: readonly string[];
  readonly schema: ParameterSchema | undefined;
  /** The whole value, with another text in this one's place. */
  readonly withText: (text: string) => unknown;
}

function textsIn(value: unknown, schema: ParameterSchema | undefined, path: readonly string[]): TextWithin[] {
  if (typeof value === "string") return [{ text: value, path, schema, withText: (text) => text }];
  if (!Array.isArray(value) && !isPlainObject(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const within = Array.isArray(value) ? itemsOf(schema) : schema?.properties?.[key];
    return textsIn(inner, within, [...path, key]).map((found) => ({
      ...found,
      withText: (text: string) => Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: found.withText(text) }),
    }));
  });
}

/** The JSON types that a schema admits. None means that it does not say, as for a bigint or a date. */
export function typesOf(schema: ParameterSchema | undefined): string[] {
  const alternatives = (schema?.anyOf ?? []).map(typesOf);
  if (alternatives.some((types) => types.length === 0)) return [];
  return [...new Set([schema?.type ?? [], ...alternatives].flat())];
}

export function itemsOf(schema: ParameterSchema | undefined): ParameterSchema | undefined {
  return schema?.items ?? schema?.anyOf?.find(({ items }) => items)?.items;
}

/** Every value that the texts given for one parameter could mean under its schema, the likeliest first. */
function readingsOf(texts: readonly string[], schema: ParameterSchema | undefined): unknown[] {
  const types = typesOf(schema);
  const [only = "", ...more] = texts;
  const single = more.length > 0 ? [] : readersFor(types).map((read) => read(only));
  const isList = types.length === 0 || types.includes("array");
  const lists = isList ? readLists(texts, readersFor(typesOf(itemsOf(schema)))) : [];
  return [...single, ...lists].filter((value) => value !== undefined);
}

function readersFor(types: readonly string[]): Reader[] {
  const admits = (kind: string): boolean =>
    types.length === 0 || types.includes(kind) || (types.includes("integer") && /^(number|bigint)$/.test(kind));
  return Object.entries(READERS).flatMap(([kind, read]) => (admits(kind) ? [read] : []));
}
