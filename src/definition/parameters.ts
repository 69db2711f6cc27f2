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
}

/** The JSON Schema of a job's parameters, if its schema can give one. */
export function parametersSchema(job: Job): ParametersSchema | undefined {
  const standard = job.params?.["~standard"] as Partial<StandardJSONSchemaV1.Props> | undefined;
  try {
    return standard?.jsonSchema?.input({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } });
  } catch {
    // The standard lets a schema throw when it has no JSON form.
    return undefined;
  }
}

/** Checks parameters against the job's schema and returns its output, with defaults filled in. */
export async function resolveParameters(job: Job, given: JobParameters): Promise<JobParameters> {
  const resolved = await validateParameters(job, given);
  const dropped = Object.keys(given).filter((name) => given[name] !== undefined && !Object.hasOwn(resolved, name));
  if (dropped.length === 0) return resolved;
  // A schema that transforms may consume a parameter which it does declare.
  const declared = Object.keys(parametersSchema(job)?.properties ?? resolved);
  const undeclared = dropped.filter((name) => !declared.includes(name));
  if (undeclared.length === 0) return resolved;
  throw new JobParametersError(
    `Job "${job.name}" has no parameter named ${undeclared.map((name) => `"${name}"`).join(" or ")}. ` +
      (declared.length > 0 ? `It takes: ${declared.join(", ")}.` : "It takes none."),
  );
}

/** The schema's output, which leaves out what the schema does not declare. */
async function validateParameters(job: Job, given: JobParameters): Promise<JobParameters> {
  const result = (await job.params?.["~standard"].validate(given)) ?? { value: given };
  if (result.issues) {
    throw new JobParametersError(`Invalid parameters for job "${job.name}": ${describeIssues(result.issues)}`);
  }
  if (isPlainObject(result.value)) return result.value;
  throw new JobParametersError(`The parameters of job "${job.name}" must be a plain object.`);
}
