import { describeFailure, withoutContent } from "../../domain/failure.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { OLD_CONTENT } from "../../engine/inputs/unpacked-content.ts";
import { isDoneWith, isOver, usesBy } from "../../engine/work/replaced-files.ts";
import { lastExecutionUnder } from "../../engine/work/same-work.ts";
import { codeOf, messageOf } from "../../errors/errors.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import {
  fileKey,
  lastTakenAt,
  markDuplicate,
  nextReady,
  updateReady,
  type ArrivalRow,
} from "../../repository/inbox/arrivals.ts";
import type { Store } from "../../repository/job-repository.ts";
import { SUPERSEDED } from "../../repository/launches/launch.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import { createLog, type Log, type LogEntry } from "../../secrets/log.ts";
import { digestOfFile, findFile } from "../../stores/inputs.ts";
import { Backoff } from "../backoff.ts";
import { NO_PLACE, type JobRunner, type StartedJob } from "../job-runner.ts";
import { afterReading } from "./hidden-deliveries.ts";
import { look, restOf, type InboxJob, type View } from "./look.ts";

export interface PollerOptions {
  readonly log: (entry: LogEntry) => void;
  /** Once it has aborted, no other run is started. */
  readonly signal: AbortSignal;
  /** Whether the next file has to wait, because the job is running. */
  readonly isBusy: () => Promise<boolean>;
  /** Told of each row that the poller has run or set aside. */
  readonly onFile?: (id: number, isTrouble: boolean) => void;
}

/** Refusals which say only that the file's turn has not come. */
const NOT_NOW = ["ALREADY_RUNNING", ...NO_PLACE];

/**
 * Starts the files of one job's inbox, one at a time and in order. It keeps nothing that matters in memory: a file is
 * taken by the very transaction that starts its execution, so any number of pollers may run, and any may be killed.
 */
export class Poller {
  readonly #store: Store;
  readonly #job: InboxJob;
  readonly #runner: Pick<JobRunner, "start">;
  readonly #options: PollerOptions;
  readonly #log: Log;
  /** Of the rows that could not be started. */
  readonly #backoffs = new Map<number, Backoff>();
  #paths: View["paths"] = new Map();

  constructor(store: Store, job: InboxJob, runner: Pick<JobRunner, "start">, options: PollerOptions) {
    this.#store = store;
    this.#job = job;
    this.#runner = runner;
    this.#options = options;
    this.#log = createLog(options.log, { job: job.name });
  }

  async look(): Promise<View> {
    const view = await look(this.#store, this.#job, this.#log);
    this.#paths = view.paths;
    return view;
  }

  /** Runs the files that are ready, past those that cannot be started. Resolves to how many it has run. */
  async drain(): Promise<number> {
    const { signal, isBusy } = this.#options;
    let runs = 0;
    for (
      let after = 0, row;
      !signal.aborted && (row = await nextReady(this.#store, this.#job.name, after));
      after = row.id
    ) {
      // Another poller has seen it since this one looked, or it has gone.
      const path = this.#paths.get(fileKey(row));
      // Asked after the choice of a file: pollers that choose at once choose the same, and only one starts it.
      if (path === undefined || (await isBusy())) break;
      if (this.#backoffs.get(row.id)?.isWaiting) continue;
      const earlier = await lastTakenAt(this.#store, row.job, row.place);
      const started = await this.#start(row, path);
      if (started === "not now") break;
      if (!started) continue;
      runs++;
      this.#log.info(`Started the run of ${row.place}.`, { executionId: started.executionId });
      await started.exited;
      await this.#report(row, await loadExecution(this.#store, started.executionId), earlier);
    }
    return runs;
  }

  async #report(row: ArrivalRow, execution: JobExecution, earlier: ArrivalRow | undefined): Promise<void> {
    const { status, failures, id: executionId } = execution;
    const why = failures.map((failure) => describeFailure(withoutContent(failure))).join(" ");
    if (status === "FAILED") this.#log.error(`The run of ${row.place} has failed. ${why}`, { executionId });
    const repeat = failures.flatMap((each) => [each, ...each.causes]).find(({ code }) => code === OLD_CONTENT);
    // An instance that had begun with the earlier file of this name is still owed.
    if (repeat && execution.instance.key !== earlier?.owner) await markDuplicate(this.#store, row, repeat.message);
    this.#options.onFile?.(row.id, status === "FAILED");
  }

  async #start(row: ArrivalRow, path: string): Promise<StartedJob | "not now" | undefined> {
    const { name, inbox } = this.#job;
    const { signal } = this.#options;
    try {
      if (row.digest === null && !(await untilAborted(this.#examine(row, path), signal))) return undefined;
      const condition = { type: "arrival", version: row.version };
      const started = await this.#runner.start(name, { [inbox.param]: path }, { condition });
      this.#backoffs.delete(row.id);
      return started;
    } catch (error) {
      const code = codeOf(error) ?? "";
      if (NOT_NOW.includes(code) || signal.aborted) return "not now";
      if (code === OLD_CONTENT) this.#setAside(row, messageOf(error), false);
      else if (code !== SUPERSEDED) await this.#onRefusal(row, `It could not be started. ${messageOf(error)}`);
      return undefined;
    }
  }

  /** Takes the file's digest, so that its launch is quick however large it is. Resolves to whether it may be started. */
  async #examine(row: ArrivalRow, path: string): Promise<boolean> {
    const file = await findFile(path, this.#job);
    if (file?.version !== row.version) return false;
    const digest = await file.digest();
    const earlier = await this.#grownFrom(row, path);
    if (file.isWeak && restOf(this.#job.inbox) !== undefined)
      await afterReading(this.#store, row, path, this.#job, this.#log);
    if (!earlier) return updateReady(this.#store, row, { digest });
    const note =
      `It begins with all ${earlier.size} bytes of the last file of its name, which may have been taken before it was whole. ` +
      "To load only the rest, put that in a file of its own and give this one up. To load all of it, launch the job with it by hand.";
    if (await updateReady(this.#store, row, { digest, state: "held", note }))
      this.#setAside(row, `${row.place} is held. ${note}`, true);
    return false;
  }

  /** A sender that pauses for longer than the time of rest goes on with the same file, whose start has then been loaded. */
  async #grownFrom(row: ArrivalRow, path: string): Promise<ArrivalRow | undefined> {
    const earlier = restOf(this.#job.inbox) ? await lastTakenAt(this.#store, row.job, row.place) : undefined;
    if (!earlier?.owner || earlier.size === 0 || earlier.size >= row.size) return undefined;
    const last = await lastExecutionUnder(this.#store, row.job, earlier.owner);
    if (!last || !(await this.#hasUsedRecords(last, row.place))) return undefined;
    return (await digestOfFile(path, this.#job, earlier.size)) === earlier.digest ? earlier : undefined;
  }

  /** Any delivery begins like one that is only a header. An instance that is in the middle of its file goes on with it. */
  async #hasUsedRecords(last: JobExecution, place: string): Promise<boolean> {
    if (last.status !== "COMPLETED" && (isOver(last) || !(await isDoneWith(this.#store, last, place)))) return false;
    const readings = (await usesBy(this.#store, last, place)).filter(({ role }) => role === "read");
    return readings.length === 0 || readings.some(({ hasRecords }) => hasRecords !== false);
  }

  async #onRefusal(row: ArrivalRow, note: string): Promise<void> {
    const backoff = this.#backoffs.get(row.id) ?? new Backoff();
    this.#backoffs.set(row.id, backoff);
    backoff.fail();
    await updateReady(this.#store, row, { note });
    if (backoff.failures === 1) this.#setAside(row, `${row.place} waits. ${note}`, true);
  }

  #setAside(row: ArrivalRow, message: string, isTrouble: boolean): void {
    this.#log[isTrouble ? "error" : "warn"](message);
    this.#options.onFile?.(row.id, isTrouble);
  }
}
