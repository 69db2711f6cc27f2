import { readSecrets, type Job } from "../definition/job.ts";
import { parameterOf, parametersSchema, type ParameterSchema } from "../definition/parameters.ts";
import { SCHEDULED_TIME, type JobParameters } from "../domain/job-parameters.ts";
import { itemToJson } from "../domain/reject.ts";
import { readDate } from "../values/duration.ts";
import { lacksSecret } from "./display/command-line.ts";
import { UsageError } from "./exit-codes.ts";

/**
 * Turns `key=value` arguments into the values that the job's schema takes. JSON Schema narrows down what a text may
 * mean, but has no word for a bigint or a date, so the schema itself is asked which reading it accepts.
 * A value that a program has piped in is tried as it is, and then as its text.
 */
export async function parseParameters(
  job: Job,
  args: readonly string[],
  piped: JobParameters = {},
): Promise<JobParameters> {
  const groups = groupByName([...args.map(splitArgument), ...Object.entries(piped)]);
  const properties = (groups.size > 0 && parametersSchema(job)?.properties) || {};
  const readings = new Map<string, unknown[]>();
  const times = groups.get(SCHEDULED_TIME);
  groups.delete(SCHEDULED_TIME);
  for (const [name, texts] of groups) {
    const schema = job.params ? properties[name] : { type: "string" };
    const types = typesOf(schema);
    if (texts.length > 1 && types.length > 0 && !types.includes("array")) {
      throw new UsageError(`Parameter "${name}" is given ${texts.length} times, and takes one value.`);
    }
    // A piped value is first tried as it is, since its text cannot tell null from "null". Without a schema it is always
    // text, so that it names the same instance as on a command line.
    const asGiven = job.params && Object.hasOwn(piped, name) && typeof piped[name] !== "string" ? [piped[name]] : [];
    const found = [...asGiven, ...readingsOf(texts, schema)];
    // Text that spells no such value is passed on as it is, for the schema to refuse in its own words.
    readings.set(name, found.length > 0 ? found : [types.includes("array") ? texts : texts[0]]);
  }

  let params: JobParameters = Object.fromEntries([...readings].map(([name, [first]]) => [name, first]));
  for (const [name, values] of readings) {
    if (values.length > 1) params = { ...params, [name]: await bestReading(job, params, name, values) };
  }
  for (const name of readings.keys()) {
    if (await isCoercedToTrue(job, params, name)) params = { ...params, [name]: false };
  }
  const time = times && (readingsOf(times, undefined).find((value) => value instanceof Date) ?? times);
  return time ? { ...params, [SCHEDULED_TIME]: time } : params;
}

/** A schema that coerces to boolean makes true of any text, even of one that says no. */
async function isCoercedToTrue(job: Job, params: JobParameters, name: string): Promise<boolean> {
  const text = params[name];
  if (typeof text !== "string" || !/^(false|no|off|0)$/i.test(text)) return false;
  const outputFor = async (value: unknown): Promise<unknown> => {
    const result = await job.params?.["~standard"].validate({ ...params, ...readSecrets(job), [name]: value });
    return result?.issues ? undefined : result?.value[name];
  };
  return (await outputFor(text)) === true && (await outputFor(false)) === false;
}

function splitArgument(argument: string): [name: string, text: string] {
  const at = argument.indexOf("=");
  if (at < 1) throw new UsageError(`A parameter is given as key=value, and "${argument}" is not.`);
  return [argument.slice(0, at), argument.slice(at + 1)];
}

function groupByName(given: readonly (readonly [name: string, value: unknown])[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const [name, value] of given) {
    const text = toText(value);
    // With stars for its secret, the parameter would name a new instance, which would repeat the committed work.
    if (lacksSecret(`${name}=${text}`))
      throw new UsageError(`Put the secret in parameter "${name}" back in the place of ***.`);
    groups.set(name, [...(groups.get(name) ?? []), text]);
  }
  return groups;
}

function toText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return value instanceof Date ? value.toISOString() : itemToJson(value);
}

/** The first value that the schema accepts. Failing that, one of the right type, whose refusal says the most. */
async function bestReading(job: Job, others: JobParameters, name: string, values: unknown[]): Promise<unknown> {
  const ofRightType: unknown[] = [];
  let wantsDate = false;
  for (const value of values) {
    const result = await job.params?.["~standard"].validate({ ...others, [name]: value });
    const issues = (result?.issues ?? []).filter((issue) => parameterOf(issue) === name);
    if (issues.length === 0) return value;
    // Zod and Valibot name the type that they wanted.
    const wanted = issues.flatMap((issue) => ("expected" in issue ? [String(issue.expected).toLowerCase()] : []));
    if (wanted.length === 0) ofRightType.push(value);
    wantsDate ||= wanted.includes("date");
  }
  if (wantsDate && ofRightType.length === 0) {
    const forms = "a day, as in 2024-02-29, or a time with its zone, as in 2024-02-29T18:30Z";
    throw new UsageError(`Parameter "${name}" takes ${forms}, not "${String(values[0])}".`);
  }
  return [...ofRightType, ...values][0];
}

/** Gives the value that `text` spells, or undefined if it spells none of this kind. */
type Reader = (text: string) => unknown;

const READERS: Readonly<Record<string, Reader>> = {
  string: (text) => text,
  number: readNumber,
  boolean: (text) => (/^(true|false)$/i.test(text) ? text.toLowerCase() === "true" : undefined),
  bigint: (text) => (/^[+-]?\d+$/.test(text) ? BigInt(text) : undefined),
  date: readDate,
  null: (text) => (text === "null" ? null : undefined),
  object: (text) => (text.startsWith("{") ? readJson(text) : undefined),
};

/** The JSON types that a schema admits. None means that it does not say, as for a bigint or a date. */
export function typesOf(schema: ParameterSchema | undefined): string[] {
  const alternatives = (schema?.anyOf ?? []).map(typesOf);
  if (alternatives.some((types) => types.length === 0)) return [];
  return [...new Set([schema?.type ?? [], ...alternatives].flat())];
}

/** Every value that the texts given for one parameter could mean under its schema, the likeliest first. */
function readingsOf(texts: readonly string[], schema: ParameterSchema | undefined): unknown[] {
  const types = typesOf(schema);
  const [only = "", ...more] = texts;
  const single = more.length > 0 ? [] : readersFor(types).map((read) => read(only));
  const lists = types.length === 0 || types.includes("array") ? listReadings(texts, itemsOf(schema)) : [];
  return [...single, ...lists].filter((value) => value !== undefined);
}

/** A list is given by repeating its name, with commas, or as JSON. */
function listReadings(texts: readonly string[], items: ParameterSchema | undefined): unknown[] {
  const [only = "", ...more] = texts;
  const json = more.length === 0 && only.startsWith("[") ? readJson(only) : undefined;
  if (json !== undefined) return [json];
  const split = only === "" ? [] : only.startsWith("{") ? [only] : only.split(",").map((part) => part.trim());
  const parts = more.length > 0 ? texts : split;
  return readersFor(typesOf(items))
    .map((read) => parts.map(read))
    .filter((list) => !list.includes(undefined));
}

export function itemsOf(schema: ParameterSchema | undefined): ParameterSchema | undefined {
  return schema?.items ?? schema?.anyOf?.find(({ items }) => items)?.items;
}

function readersFor(types: readonly string[]): Reader[] {
  const admits = (kind: string): boolean =>
    types.length === 0 || types.includes(kind) || (types.includes("integer") && /^(number|bigint)$/.test(kind));
  return Object.entries(READERS).flatMap(([kind, read]) => (admits(kind) ? [read] : []));
}

function readNumber(text: string): number | undefined {
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) return undefined;
  // Rounding a long id would name another instance, and another record.
  return /^[+-]?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? undefined : Number(text);
}

function readJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
