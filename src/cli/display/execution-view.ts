import { pathToFileURL } from "node:url";
import { describeSite, type ErrorRecord, type Failure } from "../../domain/failure.ts";
import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import { totalSkips, type StepExecution } from "../../domain/step-execution.ts";
import { OWN_FILE } from "../../runtime/installed.ts";
import { excerpt, formatCount, formatDuration, table } from "./format.ts";

/** Of more partitions than this, those that complete get no line of their own. */
export const MAX_PARTITIONS_SHOWN = 20;

/** For an execution that has no end: when it was last known to run. The default is now. */
export interface Heard {
  readonly ranUntil?: Date | undefined;
}

type Timed = Pick<JobExecutionSummary, "startTime" | "endTime"> & Heard;

export type Outcome = Pick<JobExecutionSummary, "status"> & { readonly exitStatus: { readonly code: string } };

/** The status, with the exit code where that says more. */
export function describeStatus({ status, exitStatus }: Outcome): string {
  return [status, "UNKNOWN", "EXECUTING"].includes(exitStatus.code) ? status : `${status} (${exitStatus.code})`;
}

/** How long an execution took, or has taken so far. */
export function describeElapsed({ startTime, endTime, ranUntil = new Date() }: Timed): string {
  return startTime ? formatDuration(Math.max(0, (endTime ?? ranUntil).getTime() - startTime.getTime())) : "";
}

/** The table of steps after an empty line, or nothing if none has started. */
export function stepTable({ steps, ranUntil }: JobExecution & Heard): string[] {
  const isLong = steps.filter(({ partition }) => partition).length > MAX_PARTITIONS_SHOWN;
  const shown = underTheirSteps(steps).filter(
    ({ partition, status }) => !(isLong && partition && status === "COMPLETED"),
  );
  const hidden = steps.length - shown.length;
  const note = hidden > 0 ? [`${formatCount(hidden)} completed partitions are not listed.`] : [];
  const rows = shown.map((step) => ({
    Step: step.partition ? `  ${step.name}` : step.name,
    Status: describeStatus(step),
    Read: { figure: formatCount(step.read) },
    Written: { figure: formatCount(step.written) },
    Filtered: { figure: formatCount(step.filtered) },
    Skipped: { figure: formatCount(totalSkips(step)) },
    Commits: { figure: formatCount(step.commits) },
    Time: { figure: describeElapsed({ ...step, ranUntil }) },
  }));
  return steps.length > 0 ? ["", ...table(rows), ...note] : [];
}

/** Lists each partition below its step, since those of parallel steps start interleaved. */
function underTheirSteps(steps: readonly StepExecution[]): StepExecution[] {
  const groups: StepExecution[][] = [];
  const latest = new Map<string, StepExecution[]>();
  for (const step of steps) {
    const group = (step.partition && latest.get(step.partition.step)) ?? [];
    if (group.push(step) > 1) continue;
    groups.push(group);
    latest.set(step.name, group);
  }
  return groups.flat();
}

export function headline(execution: JobExecutionSummary & Heard): string {
  const { id, instance, endTime } = execution;
  const time = `${endTime ? "after" : "for"} ${describeElapsed(execution)}`;
  return `Job "${instance.jobName}", execution ${id}: ${describeStatus(execution)} ${time}.`;
}

/** What `--json` says of any execution. */
export interface IdentityJson {
  readonly executionId: number;
  readonly instanceId: number;
  readonly job: string;
  readonly status: string;
  readonly exitCode: string;
}

export function identityJson({ id, instance, status, exitStatus }: JobExecutionSummary): IdentityJson {
  return { executionId: id, instanceId: instance.id, job: instance.jobName, status, exitCode: exitStatus.code };
}

export function stepJson(step: StepExecution): object {
  const { name, status, exitStatus, read, written, filtered, skipped, commits, rollbacks, partition } = step;
  const counts = { read, written, filtered, skipped, commits, rollbacks };
  return { name, ...(partition && { partition }), status, exitCode: exitStatus.code, ...counts };
}

export function resultJson(execution: JobExecution): object {
  return { ...identityJson(execution), steps: execution.steps.map(stepJson) };
}

const MAX_FRAMES = 3;

/** The directory of the built package, whose frames tell a job's author nothing. */
const OWN_CODE = new URL("..", pathToFileURL(OWN_FILE)).pathname;

/** A failure in full: where it arose, the record at fault, and each cause with its place in the job's own code. */
export function failureLines(failure: Failure): string[] {
  const { step, phase, origin, item } = failure;
  const heading = step === undefined ? "The job failed:" : `Step "${step}" failed${phase ? ` in ${phase}` : ""}:`;
  const facts = Object.entries({ Input: describeSite(failure), Record: origin?.raw, Item: item }).flatMap(
    ([label, text]) => (text ? [`${`${label}:`.padEnd(8)}${excerpt(text)}`] : []),
  );
  return [heading, ...indent([...[failure, ...failure.causes].flatMap(errorLines), ...facts])];
}

/** An error that kept a command from its work. A cause is shown only where the message has not said it already. */
export function refusalLines({ message, causes }: Failure): string[] {
  const details = causes.flatMap((cause) =>
    message.includes(cause.message) ? indent(ownFrames(cause)) : indent(errorLines(cause, 1)),
  );
  const [first, ...rest] = message.split("\n");
  return [`batchwright: ${first}`, ...indent(rest), ...details];
}

function errorLines(error: ErrorRecord, depth: number): string[] {
  const [first, ...rest] = error.message.split("\n");
  return [`${depth > 0 ? "Caused by " : ""}${error.name}: ${first}`, ...indent([...rest, ...ownFrames(error)])];
}

function ownFrames({ stack = "" }: ErrorRecord): string[] {
  const frames = stack.split("\n").filter((line) => /^\s+at .*:\d+:\d+\)?$/.test(line));
  return frames
    .filter((frame) => !/node:|[/\\]node_modules[/\\]/.test(frame) && !frame.includes(OWN_CODE))
    .slice(0, MAX_FRAMES)
    .map((frame) => frame.trim());
}

function indent(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
