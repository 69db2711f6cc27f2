import type { ChildProcess } from "node:child_process";
import { text } from "node:stream/consumers";
import { decode, describeRefusal, encode } from "../values/codec.ts";
import { JobParametersError } from "../errors/errors.ts";
import type { JobParameters } from "../domain/job-parameters.ts";

// Any user of the host can read a command line, and a parameter may hold a password. So a program that starts
// `batchwright run` writes the parameters to its standard input, where they also keep their types.

export const PIPED_FLAG = "--piped-parameters";

export function packParameters(parameters: JobParameters): string {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  // A name or value that cannot be typed on a command line would make an instance that cannot be run again from there.
  for (const [name, value] of given) {
    if (!/^[^=\0]+$/.test(name)) throw new JobParametersError(`A parameter cannot be named ${JSON.stringify(name)}.`);
    if (typeof value === "string" && value.includes("\0"))
      throw new JobParametersError(`Parameter "${name}" holds a NUL character.`);
  }
  try {
    return encode(Object.fromEntries(given));
  } catch (error) {
    throw new JobParametersError(`The parameters cannot be passed to the job. ${describeRefusal(error)}.`);
  }
}

export function pipeInto({ stdin }: ChildProcess, packed: string): void {
  // A broken pipe is ignored: a child that exits before reading reports its own error.
  stdin?.on("error", () => {}).end(packed);
}

export async function readPipedParameters(): Promise<JobParameters> {
  // The cast holds because `packParameters` wrote the text.
  return decode(await text(process.stdin)) as JobParameters;
}
