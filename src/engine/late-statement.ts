import { describeFailure, toFailure } from "../domain/failure.ts";
import { messageOf } from "../errors/errors.ts";
import { openRepository, storeOf, type Store } from "../repository/job-repository.ts";
import { recordLateStatement } from "../repository/launches/control.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { delayExit } from "../runtime/exit-delay.ts";
import type { StepRun } from "./step-run.ts";

/** The runs that have reported one. A forgotten loop may send thousands. */
const reported = new WeakSet<StepRun>();

/**
 * Fails the job and records that a statement came after its commit. A restart would go on from that commit, and so
 * complete without the statement, which is why a person has to accept it first.
 */
export function reportLateStatement(run: StepRun, error: Error): void {
  if (reported.has(run)) return;
  reported.add(run);
  const { job, claim, scope } = run;
  const { instanceId, fail } = job.outermost ?? { instanceId: job.ownership.instanceId, fail: run.fail };
  const failure = toFailure(error, { step: claim.name });
  const record = (store: Store): Promise<void> =>
    recordLateStatement(store, { instanceId, stepExecutionId: claim.stepExecutionId }, failure);
  // The job may have ended and its repository been closed. If it has not, a server may admit no further connection.
  const recording = openRepository(...job.ownership.store.source())
    .then((reopened) => closeAfter(storeOf(reopened), record))
    .catch(() => record(job.ownership.store));
  // The statement's error is thrown into code that nothing awaits, where it would end the process at once.
  delayExit(
    recording.catch((cause: unknown) => scope.log.error(`A late statement could not be recorded: ${messageOf(cause)}`)),
  );
  fail(error);
  if (scope.signal.reason !== error) scope.log.error(describeFailure(failure));
}
