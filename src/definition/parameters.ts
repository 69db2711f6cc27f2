import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { missingSecret, SCHEDULED_TIME, type JobParameters } from "../domain/job-parameters.ts";
import { JobParametersError } from "../errors/errors.ts";
import { redact } from "../secrets/redact.ts";
import { describeIssues } from "../values/option-checks.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import { declaredSecrets, readSecrets, refuseGivenSecrets, type Job } from "./job.ts";

/** What a job's schema says about one parameter, as JSON Schema. */
export interface ParameterSchema {
  readonly type?: string | readonly string[];
  readonly format?: string;
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly ParameterSchema[];
  readonly items?: ParameterSchema;
  readonly properties?: Readonly<Record<string, ParameterSchema>>;
}

export interface ParametersSchema {
  readonly properties?: Readonly<Record<string, ParameterSchema>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: unknown;
  readonly patternProperties?: unknown;
}

/** How Zod and ArkType are told to pass over a type that JSON Schema lacks, such as a date. */
const LENIENT = { unrepresentable: "any", fallback: ({ base }: { readonly base: unknown }) => base };

/** The JSON Schema of the parameters that a launch gives, if the job's schema has one. Secrets are not among them. */
export function parametersSchema(job: Job): ParametersSchema | undefined {
  const schema = wholeSchema(job);
  const secrets = Object.keys(declaredSecrets(job));
  if (!schema?.properties || secrets.length === 0) return schema;
  return {
    ...schema,
    properties: Object.fromEntries(Object.entries(schema.properties).filter(([name]) => !secrets.includes(name))),
    required: (schema.required ?? []).filter((name) => !secrets.includes(name)),
  };
}

function wholeSchema(job: Job): ParametersSchema | undefined {
  const standard = job.params?.["~standard"] as Partial<StandardJSONSchemaV1.Props> | undefined;
  try {
    return standard?.jsonSchema?.input({ target: "draft-2020-12", libraryOptions: LENIENT });
  } catch {
    // The standard lets a schema throw when it has no JSON form.
    return undefined;
  }
}

/** Checks parameters against the job's schema and returns its output, with defaults and secrets filled in. */
export async function resolveParameters(
  job: Job,
  { [SCHEDULED_TIME]: time, ...given }: JobParameters,
): Promise<JobParameters> {
  if (time !== undefined && !(time instanceof Date)) {
    throw new JobParametersError(`Parameter "${SCHEDULED_TIME}" takes a time with its zone, as in 2024-02-29T18:30Z.`);
  }
  refuseGivenSecrets(job, given);
  const input = { ...withoutUndefined(given), ...readSecrets(job) };
  const resolved = await validateParameters(job, input);
  await refuseUndeclared(job, input, resolved);
  for (const [name, variable] of Object.entries(declaredSecrets(job))) {
    if (input[name] === undefined && (!job.params || resolved[name] !== undefined)) throw missingSecret(name, variable);
    if (resolved[name] === input[name]) continue;
    // A restart reads the variable again without the schema, so it would get another value than this run.
    throw new JobParametersError(
      `The schema of job "${job.name}" must hand secret "${name}" on as it is in ${variable}.`,
    );
  }
  return time ? { ...resolved, [SCHEDULED_TIME]: time } : resolved;
}

export function parameterOf({ path: [first] = [] }: StandardSchemaV1.Issue): PropertyKey | undefined {
  return typeof first === "object" ? first.key : first;
}

export function invalidParameters(job: Job, issues: readonly StandardSchemaV1.Issue[]): JobParametersError {
  return new JobParametersError(`Invalid parameters for job "${job.name}": ${redact(describeIssues(issues))}`);
}

function withoutUndefined(params: JobParameters): JobParameters {
  return Object.fromEntries(Object.entries(params).filter(([, value]) => value !== undefined));
}

/** The schema's output. */
async function validateParameters(job: Job, input: JobParameters): Promise<JobParameters> {
  const result = (await job.params?.["~standard"].validate(input)) ?? { value: input };
  if (result.issues) {
    for (const [name, variable] of Object.entries(declaredSecrets(job))) {
      const isMissed = input[name] === undefined && result.issues.some((issue) => parameterOf(issue) === name);
      if (isMissed) throw missingSecret(name, variable);
    }
    throw invalidParameters(job, result.issues);
  }
  if (isPlainObject(result.value)) return result.value;
  throw new JobParametersError(`The parameters of job "${job.name}" must be a plain object.`);
}

/** Refuses a parameter that the schema does not declare. Schemas do not: some drop it, and others pass it on. */
async function refuseUndeclared(job: Job, input: JobParameters, resolved: JobParameters): Promise<void> {
  const names = Object.keys(input);
  if (!job.params || names.length === 0) return;
  const schema = wholeSchema(job);
  const declared = schema ? Object.keys(schema.properties ?? {}) : await namesAskedFor(job.params);
  const isClosed = schema?.properties && !schema.additionalProperties && !schema.patternProperties;
  const undeclared: string[] = [];
  for (const name of names.filter((each) => !declared.includes(each))) {
    const isUnchecked = !schema && declared.length > 0 && (await passesAnything(job.params, input, name));
    if (isClosed || isUnchecked || !Object.hasOwn(resolved, name)) undeclared.push(name);
  }
  if (undeclared.length === 0) return;
  const takes =
    declared.length > 0 ? ` It takes: ${declared.join(", ")}.` : schema?.properties ? " It takes none." : "";
  throw new JobParametersError(
    `Job "${job.name}" has no parameter named ${undeclared.map((name) => `"${name}"`).join(" or ")}.${takes}`,
  );
}

/** The names that a schema without a JSON form, such as Yup's, declares: those that it reads from an empty object. */
async function namesAskedFor(schema: StandardSchemaV1): Promise<string[]> {
  const asked = new Set<string>();
  const get = (target: object, name: string | symbol): unknown => {
    if (typeof name === "string" && name !== "then" && name !== "toJSON" && !(name in target)) asked.add(name);
    return Reflect.get(target, name);
  };
  const has = (target: object, name: string | symbol): boolean => get(target, name) !== undefined;
  await probe(schema, new Proxy({}, { get, has }));
  return [...asked].sort();
}

/** Whether the schema passes any value at `name` through unchanged, which shows that it has no rule for that name. */
async function passesAnything(schema: StandardSchemaV1, input: JobParameters, name: string): Promise<boolean> {
  const anything = Symbol("anything");
  const output = await probe(schema, { ...input, [name]: anything });
  return isPlainObject(output) && output[name] === anything;
}

/** The schema's output for a made-up input, or undefined if the schema refuses it or throws. */
async function probe(schema: StandardSchemaV1, input: object): Promise<unknown> {
  try {
    const result = await schema["~standard"].validate(input);
    return result.issues ? undefined : result.value;
  } catch {
    return undefined;
  }
}
