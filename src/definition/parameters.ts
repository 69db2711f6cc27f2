import type { StandardJSONSchemaV1 } from "@standard-schema/spec";
import { JobParametersError } from "../domain/errors.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { describeIssues } from "../domain/schema.ts";
import { isPlainObject } from "../domain/values.ts";
import type { Job } from "./job.ts";

/** What a job's schema says about one parameter, as JSON Schema. */
export interface ParameterSchema {
  readonly type?: string | readonly string[];
  readonly description?: string;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly anyOf?: readonly ParameterSchema[];
  readonly items?: ParameterSchema;
}

export interface ParametersSchema {
  readonly properties?: Readonly<Record<string, ParameterSchema>>;
  readonly required?: readonly string[];
  readonly additionalProperties?: unknown;
  readonly patternProperties?: unknown;
}

/** How Zod and ArkType are told to pass over a type that JSON Schema lacks, such as a date. */
const LENIENT = { unrepresentable: "any", fallback: ({ base }: { readonly base: unknown }) => base };

/** The JSON Schema of a job's parameters, if its schema can give one. */
export function parametersSchema(job: Job): ParametersSchema | undefined {
  const standard = job.params?.["~standard"] as Partial<StandardJSONSchemaV1.Props> | undefined;
  try {
    return standard?.jsonSchema?.input({ target: "draft-2020-12", libraryOptions: LENIENT });
  } catch {
    // The standard lets a schema throw when it has no JSON form.
    return undefined;
  }
}

/** Checks parameters against the job's schema and returns its output, with defaults filled in. */
export async function resolveParameters(job: Job, given: JobParameters): Promise<JobParameters> {
  const resolved = await validateParameters(job, given);
  const names = Object.keys(given).filter((name) => given[name] !== undefined);
  const { properties, additionalProperties, patternProperties } = (names.length > 0 && parametersSchema(job)) || {};
  const declared = Object.keys(properties ?? {});
  // Some libraries drop what they do not declare, and others hand it on.
  const isClosed = properties && !additionalProperties && !patternProperties;
  const undeclared = names.filter((name) => !declared.includes(name) && (isClosed || !Object.hasOwn(resolved, name)));
  if (undeclared.length === 0) return resolved;
  const takes = declared.length > 0 ? ` It takes: ${declared.join(", ")}.` : " It takes none.";
  throw new JobParametersError(
    `Job "${job.name}" has no parameter named ${undeclared.map((name) => `"${name}"`).join(" or ")}.` +
      (properties ? takes : ""),
  );
}

/** The schema's output. */
async function validateParameters(job: Job, given: JobParameters): Promise<JobParameters> {
  const result = (await job.params?.["~standard"].validate(given)) ?? { value: given };
  if (result.issues) {
    throw new JobParametersError(`Invalid parameters for job "${job.name}": ${describeIssues(result.issues)}`);
  }
  if (isPlainObject(result.value)) return result.value;
  throw new JobParametersError(`The parameters of job "${job.name}" must be a plain object.`);
}
