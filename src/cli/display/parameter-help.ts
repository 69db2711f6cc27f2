import { declaredSecrets, type Job } from "../../definition/job.ts";
import { itemsOf, typesOf } from "../../definition/parameter-texts.ts";
import { parametersSchema, type ParameterSchema } from "../../definition/parameters.ts";
import { itemToJson } from "../../domain/reject.ts";
import { table } from "./format.ts";

/** What `run FILE --help` says of the job's parameters. */
export function parameterHelp(job: Job): string[] {
  const secrets = Object.entries(declaredSecrets(job)).map(([name, variable]) => `  ${variable} (${name})`);
  return [...givenHelp(job), ...(secrets.length > 0 ? ["", "Secrets, from the environment:", ...secrets] : [])];
}

function givenHelp(job: Job): string[] {
  if (!job.params) return [`Job "${job.name}" declares no parameters. It takes any key=value, as text.`];
  const { properties, required = [] } = parametersSchema(job) ?? {};
  if (!properties) return [`The schema of job "${job.name}" gives no JSON Schema, so its parameters cannot be listed.`];

  const parameters = Object.entries(properties).map(([name, schema]) => {
    const ifLeftOut = "default" in schema ? `default ${itemToJson(schema.default)}` : "optional";
    const identity = job.nonIdentifying?.includes(name) ? ", not identifying" : "";
    const notes = (required.includes(name) ? "required" : ifLeftOut) + identity;
    return { form: `  ${name}=<${describeType(schema)}>`, help: `${schema.description ?? ""} (${notes})`.trim() };
  });
  const [, ...rows] = table(parameters);
  return rows.length > 0 ? [`Parameters of job "${job.name}":`, ...rows] : [`Job "${job.name}" takes no parameters.`];
}

function describeType(schema: ParameterSchema | undefined): string {
  if (schema?.enum) return schema.enum.map(String).join("|");
  const types = typesOf(schema).map((type) => (type === "array" ? `${describeType(itemsOf(schema))},…` : type));
  return types.join("|") || "value";
}
