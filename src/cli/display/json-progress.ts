import type { JobListener, StepProgress } from "../../definition/listeners.ts";
import type { StepIdentity } from "../../domain/scope.ts";
import { itemOutcomes } from "../../operations/telemetry/measures.ts";
import type { LogFields } from "../../secrets/log.ts";
import { logEntry, setLogFields } from "../output.ts";

const LOG_EVERY_MS = 10_000;

/** Logs how jobs and steps go, with what a program would want to know of that in fields. */
export class JsonProgress {
  readonly #running = new Map<string, { step: StepIdentity; began: number; progress?: StepProgress }>();
  readonly #timer = setInterval(() => this.#show(), LOG_EVERY_MS).unref();

  readonly listener: JobListener = {
    beforeJob: ({ id, instance }) => {
      const fields = { job: instance.jobName, executionId: id, instanceId: instance.id, event: "job.started" };
      logEntry({ level: "info", message: `Job "${instance.jobName}" started as execution ${id}.`, fields });
    },
    beforeStep: ({ step }) => {
      this.#running.set(step.key, { step, began: performance.now() });
      this.#locate();
      logEntry({ level: "info", message: "Step started.", fields: { ...placeOf(step), event: "step.started" } });
    },
    afterChunk: (progress) => {
      const running = this.#running.get(progress.step.key);
      if (running) running.progress = progress;
    },
    afterStep: ({ step, status, exitStatus, counts }) => {
      const durationMs = Math.round(performance.now() - (this.#running.get(step.key)?.began ?? NaN));
      this.#running.delete(step.key);
      this.#locate();
      const fields = {
        ...placeOf(step),
        event: "step.ended",
        status,
        exitCode: exitStatus.code,
        durationMs,
        ...itemOutcomes(counts),
      };
      logEntry({ level: status === "FAILED" ? "error" : "info", message: `Step ${status}.`, fields });
    },
  };

  close(): void {
    clearInterval(this.#timer);
  }

  /** Attributes the job's own printed output to the running step, but only while exactly one runs. */
  #locate(): void {
    const [only, ...others] = this.#running.values();
    setLogFields({ step: only && others.length === 0 && !only.step.partition ? only.step.name : null });
  }

  #show(): void {
    for (const { step, progress } of this.#running.values()) {
      const counts = progress && { ...itemOutcomes(progress.counts), fraction: progress.fraction };
      logEntry({
        level: "info",
        message: "Step running.",
        fields: { ...placeOf(step), event: "step.progress", ...counts },
      });
    }
  }
}

function placeOf({ job, executionId, name, partition }: StepIdentity): LogFields {
  return { job, executionId, step: name, partition: partition?.name };
}
