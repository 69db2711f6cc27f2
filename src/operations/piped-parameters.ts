import type { ChildProcess } from "node:child_process";
import { text } from "node:stream/consumers";
import { decode, describeRefusal, encode } from "../domain/codec.ts";
import { JobParametersError } from "../domain/errors.ts";
import type { JobParameters } from "../domain/job-parameters.ts";

// Any user of the host can read a command line, and a parameter may hold a password. So a program that starts
// `batchwright run` writes the parameters to its standard input, where they also keep their types.

export const PIPED_FLAG = "--piped-parameters";

export function packParameters(parameters: JobParameters): string {
  try {
    return encode(Object.fromEntries(Object.entries(parameters).filter(([, value]) => value !== undefined)));
  } catch (error) {
    throw new JobParametersError(`The parameters cannot be passed to the job. ${describeRefusal(error)}.`);
  }
}

export function pipeInto({ stdin }: ChildProcess, packed: string): void {
  // A process that ends before it has read them says why by itself.
  stdin?.on("error", () => {}).end(packed);
}

export async function readPipedParameters(): Promise<JobParameters> {
  // It was written by `packParameters`.
  return decode(await text(process.stdin)) as JobParameters;
}
