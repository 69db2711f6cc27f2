import { setImmediate } from "node:timers/promises";
import type { JobListener } from "../definition/listeners.ts";
import type { RunningJob } from "../engine/launch.ts";
import { BatchError, messageOf } from "../errors/errors.ts";
import { logMessage } from "./output.ts";

/** Catches what a job's code throws outside any step's call stack, which would otherwise end the process unrecorded. */
export class StrayErrors {
  #first: BatchError | undefined;
  #running: Pick<RunningJob, "fail"> | undefined;

  constructor() {
    process.on("uncaughtException", (cause) => this.#caught("An exception was not caught", cause));
    process.on("unhandledRejection", (cause) => this.#caught("A promise that nothing awaits was rejected", cause));
  }

  /** Node reports an unhandled rejection a turn late, so this waits for that before a step or job may complete. */
  readonly listener: JobListener = {
    afterStep: ({ status }) => status === "COMPLETED" && this.check(),
    afterJob: ({ status }) => status === "COMPLETED" && this.check(),
  };

  /** Has the first stray error fail `running`. */
  guard(running: Pick<RunningJob, "fail">): void {
    this.#running = running;
    if (this.#first) running.fail(this.#first);
  }

  /** For a process that goes on to another job, which is not to fail for this one's error. */
  reset(): void {
    this.#first = this.#running = undefined;
  }

  /** Throws the first stray error, once Node has reported those that are due. */
  async check(): Promise<void> {
    await setImmediate();
    if (this.#first) throw this.#first;
  }

  #caught(what: string, cause: unknown): void {
    const error = new BatchError("UNCAUGHT_ERROR", `${what}: ${messageOf(cause)}`, { cause });
    // Only the first is stored, and not even that if the job has already ended.
    logMessage("error", error.message);
    this.#first ??= error;
    this.#running?.fail(this.#first);
  }
}
