import { causeChain, LateStatementError, OwnershipLostError } from "../errors/errors.ts";
import { describeFailure, toFailure, type Failure, type FailureSite } from "../domain/failure.ts";
import type { Ending } from "../repository/launches/ownership.ts";
import type { Outcome } from "../repository/launches/trail.ts";
import { Cancellation } from "./abort.ts";
import { Fault, unwrap } from "./faults.ts";

/** How a step or a flow ended, with the error that failed it if one did. */
export interface Result extends Outcome {
  readonly error?: unknown;
  /** What is to be stored about that error, unless a step has stored it already. */
  readonly failures?: readonly Failure[];
  readonly description?: string | undefined;
}

export const COMPLETED: Result = { status: "COMPLETED", code: "COMPLETED" };
export const STOPPED: Result = { status: "STOPPED", code: "STOPPED" };

/** How work ends that has thrown `thrown`. Losing the instance is no ending of ours to store, so it is thrown on. */
export function resultOf(thrown: unknown, site: FailureSite): Result {
  const error = unwrap(thrown);
  if (error instanceof OwnershipLostError) throw error;
  if (causeChain(error).some((link) => link instanceof Cancellation)) return STOPPED;
  const failure = toFailure(error, { ...site, ...(thrown instanceof Fault && thrown.site) });
  const { earlier = error } = thrown instanceof Fault ? thrown : {};
  const failures = earlier === error ? [] : [toFailure(earlier, site)];
  // A late statement is stored the moment it comes.
  if (!(error instanceof LateStatementError)) failures.push(failure);
  return { status: "FAILED", code: "FAILED", error, failures, description: describeFailure(failure) };
}

/** `result`, now failed by a hook that ran after it. An earlier failure stays the main one. */
export function failedAfter(result: Result, thrown: unknown, site: FailureSite): Result {
  const late = resultOf(thrown, site);
  if (result.status !== "FAILED") return late;
  return { ...result, failures: [...(late.failures ?? []), ...(result.failures ?? [])] };
}

export function endingOf({ status, code, description = "", failures = [] }: Result): Ending {
  return { status, exitStatus: { code, description }, failures };
}
