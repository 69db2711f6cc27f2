import {
  context,
  metrics,
  SpanStatusCode,
  trace,
  type Attributes,
  type Context,
  type Meter,
  type Span,
  type Tracer,
} from "@opentelemetry/api";
import { AROUND_WORK, type StepProgress, type WrappingListener } from "../../definition/listeners.ts";
import { describeFailure, describeSite, toFailure, withoutContent, type Failure } from "../../domain/failure.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { PARENT } from "../../domain/job-parameters.ts";
import { JobExecutionError } from "../../domain/launch-errors.ts";
import type { StepCounts, StepExecution } from "../../domain/step-execution.ts";
import { DURATION_BUCKETS, itemOutcomes } from "./measures.ts";
import type { OpenTelemetryOptions } from "./open-telemetry.ts";

interface Timed {
  readonly span: Span;
  readonly began: number;
  /** What its metrics carry. Ids are left to the span, since each would make a series of its own. */
  readonly labels: Attributes;
}

interface OpenStep extends Timed {
  readonly executionId: number;
  counted?: StepCounts;
}

interface OpenJob extends Timed {
  /** The span of each step's last visit, by name. */
  readonly steps: Map<string, Span>;
  execution?: JobExecution;
}

type Ending = Pick<StepExecution, "status" | "exitStatus" | "failures">;

/** The OpenTelemetry listener. It has no per-item hooks, and none that keeps a step from overlapping its chunks. */
export function instrument({
  tracerProvider = trace,
  meterProvider = metrics,
}: OpenTelemetryOptions): WrappingListener {
  const tracer = tracerProvider.getTracer("batchwright") as Tracer;
  const meter = meterProvider.getMeter("batchwright") as Meter;
  const seconds = { unit: "s", advice: { explicitBucketBoundaries: DURATION_BUCKETS } };
  const jobDuration = meter.createHistogram("batchwright.job.duration", seconds);
  const stepDuration = meter.createHistogram("batchwright.step.duration", seconds);
  const active = meter.createUpDownCounter("batchwright.job.active", { unit: "{execution}" });
  const items = meter.createCounter("batchwright.step.items", { unit: "{item}" });
  const jobs = new Map<number, OpenJob>();
  const steps = new Map<string, OpenStep>();

  const begin = (name: string, labels: Attributes, ids: Attributes, parent: Span | undefined): Timed => ({
    span: tracer.startSpan(name, { attributes: { ...labels, ...ids }, startTime: new Date() }, under(parent)),
    began: performance.now(),
    labels,
  });
  const countItems = ({ step, counts, carried }: StepProgress): void => {
    const open = steps.get(step.key);
    if (!open) return;
    const before: Record<string, number> = itemOutcomes(open.counted ?? carried);
    for (const [outcome, count] of Object.entries(itemOutcomes(counts))) {
      items.add(Math.max(0, count - (before[outcome] ?? 0)), { ...open.labels, "batchwright.outcome": outcome });
    }
    open.counted = counts;
  };
  const finish = ({ span, began, labels }: Timed, ending: Ending, duration: typeof jobDuration): void => {
    duration.record((performance.now() - began) / 1000, { ...labels, "batchwright.status": ending.status });
    endSpan(span, ending, new Date());
  };

  return {
    beforeJob({ id, instance, parameters }) {
      const labels = { "batchwright.job": instance.jobName };
      const ids = { "batchwright.execution.id": id, "batchwright.instance.id": instance.id };
      const around = steps.get(String(parameters[PARENT]))?.span;
      jobs.set(id, { ...begin(`job ${instance.jobName}`, labels, ids, around), steps: new Map() });
      active.add(1, labels);
    },
    beforeStep({ step: { name, key, executionId, partition } }) {
      const job = jobs.get(executionId);
      // Partitions are left out, because their partitioned step reports their sums and they would count twice.
      if (!job || partition) return;
      const labels = { ...job.labels, "batchwright.step": name };
      const timed = begin(`step ${name}`, labels, { "batchwright.execution.id": executionId }, job.span);
      steps.set(key, { ...timed, executionId });
      job.steps.set(name, timed.span);
    },
    // A partition in the job's own thread has no span yet, and keeps its step's.
    [AROUND_WORK]: ({ key }, work) => context.with(under(steps.get(key)?.span), work),
    afterChunk: countItems,
    afterStep(result) {
      const open = steps.get(result.step.key);
      if (!open) return;
      countItems(result);
      steps.delete(result.step.key);
      open.span.setAttributes(countAttributes(result.counts));
      finish(open, result, stepDuration);
    },
    afterJob(execution) {
      const job = jobs.get(execution.id);
      if (job) job.execution = execution;
    },
    onSettled({ executionId, error }) {
      const job = jobs.get(executionId);
      if (!job) return;
      const execution = error instanceof JobExecutionError ? error.execution : job.execution;
      const ending = error === undefined || error instanceof JobExecutionError ? execution : undefined;
      const outcome = ending ?? unknownEnding(error);
      // A step's `afterStep` is not reached if another listener throws first, or the job is taken over.
      for (const [key, open] of steps) {
        if (open.executionId === executionId && steps.delete(key)) finish(open, outcome, stepDuration);
      }
      for (const step of execution?.steps ?? []) tracePartition(tracer, job, step);
      jobs.delete(executionId);
      active.add(-1, job.labels);
      finish(job, outcome, jobDuration);
    },
  };
}

/** A partition may have run in a thread or on another host, so its span is made from what it stored. */
function tracePartition(tracer: Tracer, job: OpenJob, step: StepExecution): void {
  const { partition, startTime, endTime } = step;
  if (!partition) return;
  const where = { "batchwright.step": partition.step, "batchwright.partition": partition.name };
  const attributes = { ...job.labels, ...where, ...countAttributes(step) };
  const parent = under(job.steps.get(partition.step) ?? job.span);
  endSpan(
    tracer.startSpan(`partition ${partition.step}`, { attributes, startTime }, parent),
    step,
    endTime ?? new Date(),
  );
}

function under(parent: Span | undefined): Context {
  return parent ? trace.setSpan(context.active(), parent) : context.active();
}

function endSpan(span: Span, { status, exitStatus, ...ending }: Ending, time: Date): void {
  const failures = ending.failures.map(withoutContent);
  span.setAttributes({ "batchwright.status": status, "batchwright.exit_code": exitStatus.code });
  for (const failure of failures) span.addEvent("exception", exceptionAttributes(failure), time);
  const last = failures.at(-1);
  if (status === "FAILED" || status === "UNKNOWN") {
    span.setStatus({ code: SpanStatusCode.ERROR, message: last ? describeFailure(last) : exitStatus.code });
  }
  span.end(time);
}

function exceptionAttributes(failure: Failure): Attributes {
  return {
    "exception.type": failure.name,
    "exception.message": failure.message,
    "exception.stacktrace": failure.stack,
    "batchwright.phase": failure.phase,
    "batchwright.input": describeSite(failure),
  };
}

function countAttributes(counts: StepCounts): Attributes {
  return Object.fromEntries(
    Object.entries(itemOutcomes(counts)).map(([name, count]) => [`batchwright.items.${name}`, count]),
  );
}

function unknownEnding(error: unknown): Ending {
  return { status: "UNKNOWN", exitStatus: { code: "UNKNOWN", description: "" }, failures: [toFailure(error)] };
}
