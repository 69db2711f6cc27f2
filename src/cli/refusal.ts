import { toFailure } from "../domain/failure.ts";
import { JobExecutionError } from "../domain/launch-errors.ts";
import { identityJson } from "./display/execution-view.ts";
import { refusalLines } from "./display/failure-view.ts";
import { exitCodeOfError } from "./exit-codes.ts";
import { printJson, report } from "./output.ts";
import { tellStarter } from "./starter.ts";

const NO_EXECUTION = { executionId: null, instanceId: null, job: null, status: null, exitCode: null };

/** Says why a command did nothing, or could not go on, and gives its exit code. */
export function refuse(error: unknown, json: boolean | undefined): number {
  const failure = toFailure(error);
  // The execution is the one that stands in the way. This command ran none of its steps.
  const identity = error instanceof JobExecutionError ? identityJson(error.execution) : NO_EXECUTION;
  const result = { ...identity, steps: [], error: { code: failure.code ?? "ERROR", message: failure.message } };
  report(refusalLines(failure));
  if (json) void printJson(result);
  tellStarter({ started: false, result });
  return exitCodeOfError(error);
}
