import type { Observation, StepObservation } from "./scenario.ts";

/** A scenario in which Batchwright differs from Spring Batch on purpose. docs/spring-batch.md lists the rules. */
export interface Difference {
  readonly scenario: string;
  /** Ties the entry to the scenario's content, so that it excuses no other scenario of that name. */
  readonly fingerprint: string;
  readonly reason: string;
  /** What is expected in place of Spring Batch's observation, by launch. The rest must still be as Spring Batch's. */
  readonly ours: Readonly<Record<number, Observation>>;
}

function ran(name: string, status: string, rest: Partial<StepObservation> = {}): StepObservation {
  const counts = { read: 0, write: 0, filter: 0, readSkip: 0, processSkip: 0, writeSkip: 0 };
  return { name, status, exitCode: status, ...counts, ...rest };
}

function ended(status: string, steps: StepObservation[], committed: number[] = []): Observation {
  return { status, exitCode: status, stepsRun: steps.map(({ name }) => name), steps, committed };
}

const COMPLETES_A = ended("COMPLETED", [ran("a", "COMPLETED")]);
const COMMITS_NOTHING = ended("FAILED", [ran("load", "FAILED")]);
const ONE_TO_SEVEN = [1, 2, 3, 4, 5, 6, 7];
const FILE_AND_FIRST_RUN = [
  { name: "file", value: "x.csv" },
  { name: "run.id", value: "1" },
];

const NOTHING_STORED = "invalid parameters store nothing, so the next launch is judged afresh";
const LIMIT_OF_INSTANCE = "the skip limit counts over the instance, and a restart does not reset it";
const ONE_COMMIT = "a chunk is bisected under savepoints and commits once, or not at all";
const ROLLS_BACK_FIRST = "each attempt at a write rolls back first";
const ABANDONED = "an abandoned instance is refused as abandoned, and not as complete";
const UNKNOWN_RESUMES = "an execution whose status is UNKNOWN resumes by itself";
const BRANCHES_AGAIN = "after a branch has failed the job, a restart runs the step that branched again";

export const DIFFERENCES: readonly Difference[] = [
  {
    scenario: "invalid-params",
    fingerprint: "7d27e7279a15",
    reason: NOTHING_STORED,
    ours: {
      1: { instancesInRepository: 0 },
      2: { launchError: "InvalidJobParametersException", instancesInRepository: 0 },
      3: { instancesInRepository: 1, instance: 1 },
    },
  },
  {
    scenario: "invalid-params-then-fixed",
    fingerprint: "ec3a2ac73c63",
    reason: NOTHING_STORED,
    ours: { 1: { instancesInRepository: 0 }, 2: COMPLETES_A },
  },
  {
    scenario: "skip-limit-exceeded-in-read-then-restart",
    fingerprint: "c04e36a75031",
    reason: LIMIT_OF_INSTANCE,
    ours: { 2: { ...COMMITS_NOTHING, processorCalls: [] } },
  },
  {
    scenario: "skip-limit-exceeded-in-process-then-restart",
    fingerprint: "f77128a402a3",
    reason: LIMIT_OF_INSTANCE,
    ours: { 2: { ...COMMITS_NOTHING, processorCalls: [7, 8] } },
  },
  {
    scenario: "skip-limit-exceeded-in-write-then-restart",
    fingerprint: "714cffa0093d",
    reason: `${ONE_COMMIT}; ${LIMIT_OF_INSTANCE}`,
    ours: {
      1: ended("FAILED", [ran("load", "FAILED", { write: 4, writeSkip: 2 })], [1, 3, 4, 6]),
      2: { ...COMMITS_NOTHING, processorCalls: [7, 8, 9] },
    },
  },
  {
    scenario: "skip-limit-within-one-chunk",
    fingerprint: "629534590641",
    reason: "counts are of committed work only",
    ours: { 1: COMMITS_NOTHING },
  },
  {
    scenario: "skip-limit-shared-by-phases",
    fingerprint: "8e19f8fc9227",
    reason: ONE_COMMIT,
    ours: { 1: ended("FAILED", [ran("load", "FAILED", { write: 4, readSkip: 1, processSkip: 1 })], [1, 3, 4, 6]) },
  },
  {
    scenario: "skip-default-limit",
    fingerprint: "53ab7696ac7f",
    reason: "the skip limit has no default, so a step that gives none is refused",
    ours: { 1: { launchError: "JobDefinitionError", instancesInRepository: 0 } },
  },
  {
    scenario: "fatal-during-write-scan-then-restart",
    fingerprint: "90b89d5b1c6f",
    reason: `${ONE_COMMIT}, so items 4 and 5 are not lost`,
    ours: {
      1: COMMITS_NOTHING,
      2: {
        ...ended("COMPLETED", [ran("load", "COMPLETED", { read: 8, write: 7, writeSkip: 1 })], [1, 3, 4, 5, 6, 7, 8]),
        processorCalls: [...ONE_TO_SEVEN, 8],
      },
    },
  },
  {
    scenario: "retry-in-write-after-partial-insert",
    fingerprint: "1fdf61b2ee32",
    reason: `${ROLLS_BACK_FIRST}, so item 4 is written once`,
    ours: { 1: { committed: ONE_TO_SEVEN } },
  },
  {
    scenario: "retry-sql-error-in-write",
    fingerprint: "2d4497c7f0fe",
    reason: `${ROLLS_BACK_FIRST}, so the second one has a sound transaction`,
    ours: {
      1: {
        ...ended("COMPLETED", [ran("load", "COMPLETED", { read: 7, write: 7 })], ONE_TO_SEVEN),
        processorCalls: ONE_TO_SEVEN,
      },
    },
  },
  {
    scenario: "stop-during-tasklet",
    fingerprint: "6622736e2019",
    reason: "a tasklet that finished during a stop stays completed, unless it took the signal",
    ours: { 1: ended("STOPPED", [ran("a", "COMPLETED")]), 2: ended("COMPLETED", [ran("b", "COMPLETED")]) },
  },
  {
    scenario: "abandon-then-restart",
    fingerprint: "8eec294186dd",
    reason: ABANDONED,
    ours: { 2: { launchError: "JobRestartException" } },
  },
  {
    scenario: "abandon-then-restart-no-params",
    fingerprint: "0536329981cf",
    reason: ABANDONED,
    ours: { 2: { launchError: "JobRestartException" } },
  },
  {
    scenario: "unknown-job-status-then-restart",
    fingerprint: "666343f2cae8",
    reason: UNKNOWN_RESUMES,
    ours: { 2: COMPLETES_A },
  },
  {
    scenario: "unknown-step-status-then-restart",
    fingerprint: "0f36a4c9e0c7",
    reason: UNKNOWN_RESUMES,
    ours: { 2: COMPLETES_A },
  },
  {
    scenario: "left-running-then-recover",
    fingerprint: "4763a5e5d307",
    reason: "a run that has no owner resumes by itself, with no need to recover it",
    ours: {
      2: ended("COMPLETED", [ran("load", "COMPLETED", { read: 4, write: 4 })], [4, 5, 6, 7]),
      3: { launchError: "JobInstanceAlreadyCompleteException" },
    },
  },
  {
    scenario: "flow-tie",
    fingerprint: "b4d4a812b1c6",
    reason: "a tie between patterns goes to the first declared",
    ours: { 1: ended("COMPLETED", [ran("a", "COMPLETED", { exitCode: "CART" }), ran("via C*", "COMPLETED")]) },
  },
  {
    scenario: "flow-catch-all-takes-failure",
    fingerprint: "68c70096d57d",
    reason: "only a pattern that names FAILED catches a failure",
    ours: { 1: ended("FAILED", [ran("a", "FAILED")]) },
  },
  {
    scenario: "flow-custom-exit-code-of-last-step",
    fingerprint: "3d5084f1f3e4",
    reason: "a custom exit code on a flow's last step completes the job with that code",
    ours: { 1: { status: "COMPLETED", exitCode: "ODD" } },
  },
  {
    scenario: "flow-recovery-then-fail-then-restart",
    fingerprint: "a6fd1b3e239b",
    reason: BRANCHES_AGAIN,
    ours: { 2: ended("COMPLETED", [ran("a", "COMPLETED"), ran("b", "COMPLETED")]) },
  },
  {
    scenario: "flow-fail-on-completed-step-then-restart",
    fingerprint: "a8a368f464f4",
    reason: BRANCHES_AGAIN,
    ours: { 2: ended("FAILED", [ran("a", "COMPLETED", { exitCode: "BAD" })]) },
  },
  {
    scenario: "flow-stop",
    fingerprint: "0571348b67d3",
    reason: "after a plain stop, a restart runs the next step",
    ours: { 2: ended("COMPLETED", [ran("b", "COMPLETED")]) },
  },
  {
    scenario: "listener-throws-in-afterJob",
    fingerprint: "7c411503ae01",
    reason: "an error in afterJob fails the job",
    ours: { 1: { status: "FAILED", exitCode: "FAILED" } },
  },
  {
    scenario: "listener-throws-in-afterStep",
    fingerprint: "69e4b5aa761e",
    reason: "an error in afterStep fails the step",
    ours: {
      1: {
        ...ended("FAILED", [ran("a", "FAILED")]),
        listenerCalls: [
          "beforeJob STARTED",
          "beforeStep a",
          "TASKLET a",
          "afterStep a COMPLETED/COMPLETED",
          "afterJob FAILED/FAILED",
        ],
      },
    },
  },
  {
    scenario: "context-of-failed-step",
    fingerprint: "767c958a797d",
    reason: "a failed tasklet's changes to the contexts roll back with it",
    ours: { 1: { jobContext: {} } },
  },
  {
    scenario: "incrementer-next-instance",
    fingerprint: "8911954882ee",
    reason: "the next instance resumes an unfinished one first",
    ours: { 3: { instancesInRepository: 2, instance: 2, storedParams: [{ name: "run.id", value: "2" }] } },
  },
  {
    scenario: "incrementer-with-given-params",
    fingerprint: "a79d0765eab7",
    reason: "the given parameters are kept, and the next instance resumes an unfinished one first",
    ours: {
      1: { storedParams: FILE_AND_FIRST_RUN },
      2: { instancesInRepository: 1, instance: 1, storedParams: FILE_AND_FIRST_RUN },
    },
  },
  {
    scenario: "partition-one-fails-then-restart",
    fingerprint: "e1edecfbbb77",
    reason: "a restarted partitioned step counts all its partitions",
    ours: {
      2: {
        steps: [
          ran("manager", "COMPLETED", { read: 12, write: 12 }),
          ran("worker:p1", "COMPLETED", { read: 2, write: 2 }),
          ran("z-after", "COMPLETED"),
        ],
      },
    },
  },
];
