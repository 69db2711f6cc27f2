import { toFailure } from "../domain/failure.ts";
import { JobExecutionError } from "../domain/launch-errors.ts";
import { identityJson, type IdentityJson } from "./display/execution-view.ts";
import { refusalLines } from "./display/failure-view.ts";
import { exitCodeOfError } from "./exit-codes.ts";
import { printJson, report } from "./output.ts";
import { tellStarter } from "./starter.ts";

const NO_EXECUTION = { executionId: null, instanceId: null, job: null, status: null, exitCode: null };

/** Says why a command did nothing, or could not go on, and gives its exit code. `own` is what it had started. */
export function refuse(error: unknown, json: boolean | undefined, own?: IdentityJson): number {
  const failure = toFailure(error);
  // A refusal's execution is the one that stands in the way. This command ran none of its steps.
  const identity = error instanceof JobExecutionError ? identityJson(error.execution) : (own ?? NO_EXECUTION);
  const result = { ...identity, steps: [], error: { code: failure.code ?? "ERROR", message: failure.message } };
  report(refusalLines(failure), "error");
  if (json) void printJson(result);
  tellStarter({ started: false, result });
  return exitCodeOfError(error);
}
