import type { StepCode } from "../../database/ambient.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { allSteps, planJob, type FlowGraph } from "../../definition/flow-graph.ts";
import type { Job } from "../../definition/job.ts";
import type { JobListener } from "../../definition/listeners.ts";
import type { Step } from "../../definition/step.ts";
import type { Tasklet } from "../../definition/tasklet.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import type { JobParameter } from "../../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError, JobRestartError } from "../../domain/launch-errors.ts";
import { DryRunRefusedError } from "../../errors/errors.ts";
import { takesMessages } from "../../item/item-reader.ts";
import { hasLostOwner, loadExecutionStates } from "../../repository/history/execution-state.ts";
import { copyInstance, whyNotCopied } from "../../repository/instance-copy.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { ScratchRepository } from "../../repository/scratch-repository.ts";
import type { FileOverlay } from "../../stores/file-overlay.ts";
import { expand } from "../../stores/inputs.ts";
import { shown } from "../../stores/paths.ts";
import { withOverlay } from "../../stores/store-of.ts";
import type { Recurrence } from "../work/recurrence.ts";
import type { FileLaunch } from "../work/replaced-files.ts";
import { adoptedFrom, lastExecutionOfWork, lastExecutionUnder, type Identity } from "../work/same-work.ts";
import type { Samples } from "./samples.ts";

/** What the engine asks of a dry run: the forms in which a job and its steps take part, and whether they may. */
export class Rehearsal {
  readonly samples: Samples;
  /** The most records that a step reads. */
  readonly limit: number | undefined;
  /** Marks all of the job's code, so that a transactional pool neither writes for it nor hides the dry run's rows from it. */
  readonly code: StepCode;
  /** A hook before each read keeps a step from reading ahead, which in a sandbox would show it rows that have not committed. */
  readonly listener: JobListener = { beforeRead() {} };
  readonly #scratch: ScratchRepository;
  readonly #overlay: FileOverlay;
  readonly #ended = new AbortController();

  constructor(scratch: ScratchRepository, overlay: FileOverlay, samples: Samples, limit: number | undefined) {
    this.samples = samples;
    this.limit = limit;
    this.code = { kind: "step", sandboxes: scratch.sandboxes, ended: this.#ended.signal };
    this.#scratch = scratch;
    this.#overlay = overlay;
  }

  job(job: Job): Job {
    return { ...job, stores: withOverlay(job.stores, this.#overlay) };
  }

  /**
   * Refuses a launch, that of a nested job too, whose dry run would leave something behind or show a wrong result.
   * If a real run would resume an instance, it copies that, and resolves to it.
   */
  async admit(
    launch: FileLaunch,
    parameters: readonly JobParameter[],
    recurrence: Recurrence,
  ): Promise<Identity | undefined> {
    checkJobAndSteps(launch.job, launch.graph);
    const { history, store } = this.#scratch;
    const isNested = launch.outermostId !== undefined;
    if (!history || (isNested && recurrence === "each time")) return undefined;
    const { job } = launch;
    const { identity } = job.inbox
      ? await (await import("../work/file-identity.ts")).identifyByFile(history, job.inbox, launch)
      : {};
    const last = await (identity
      ? lastExecutionUnder(history, job.name, identity.key)
      : lastExecutionOfWork(history, job, parameters));
    if (!last) return undefined;
    if (!isNested && last.status === "COMPLETED") throw new JobInstanceAlreadyCompleteError(last, []);
    if (!isNested && last.status === "ABANDONED") throw new JobRestartError(last, "ABANDONED");
    const why = isNested ? "it is nested in this one" : await whyNotResumed(history, last);
    if (why !== undefined) {
      throw new DryRunRefusedError(
        `Job "${job.name}" has been launched with these parameters before (execution ${last.id}, ${last.status}), ` +
          `and a dry run cannot go on from there: ${why}. Undo that execution first, or try the job with other parameters.`,
      );
    }
    await copyInstance(history, store, last.instance.id);
    return identity ?? { key: last.instance.key, adopted: await adoptedFrom(history, last.id, parameters) };
  }

  /** Its processors run here, one call at a time, since no other thread or process could see what has been written. */
  chunkStep(step: ChunkStep): ChunkStep {
    checkStep(step);
    const { threads: _threads, workers: _workers, concurrency: _lanes, commitAfter: _time, ...options } = step.options;
    // A wait would only prolong the dry run's one transaction.
    return { ...step, options: { ...options, throttle: undefined } };
  }

  tasklet(tasklet: Tasklet): Tasklet {
    checkStep(tasklet);
    const run: Tasklet["run"] = async (scope) => {
      if (tasklet.program) return this.samples.of(scope.step).leaveOut("Its program was not run.");
      const unseen = (await expand(tasklet.options.reads, scope)).find((path) => this.#overlay.isChanged(path));
      if (unseen === undefined) return tasklet.run(scope);
      throw new DryRunRefusedError(
        `Step "${tasklet.name}" reads ${shown(unseen)} by its own means, and so cannot see what the dry run has made of it.`,
      );
    };
    return { ...tasklet, run };
  }

  /** What the job's code has left running is the application's from now on. */
  close(): void {
    this.#ended.abort();
    this.#overlay.close();
  }
}

async function whyNotResumed(history: Store, { id, instance }: JobExecution): Promise<string | undefined> {
  const [state] = await loadExecutionStates(history, [id]);
  return state?.owner && !hasLostOwner(state) ? "it is still running" : whyNotCopied(history, instance.id);
}

export function checkDeclared({ name, dryRun }: Job): void {
  if (dryRun === true) return;
  throw new DryRunRefusedError(
    `Job "${name}" does not allow a dry run, which cannot stop the calls that a job's own code makes. ` +
      "Have that code leave them out when scope.dryRun is true, and then give the job dryRun: true.",
  );
}

/** The steps of a partition, and of a nested job that makes them from its parameters, are checked when they are known. */
function checkJobAndSteps(job: Job, graph: FlowGraph | undefined): void {
  checkDeclared(job);
  for (const step of graph ? allSteps(graph) : []) {
    if (step.type !== "job") checkStep(step);
    else checkJobAndSteps(step.job, typeof step.job.steps === "function" ? undefined : planJob(step.job, {}));
  }
}

function checkStep(step: Step): void {
  const why = obstacleIn(step);
  if (why) throw new DryRunRefusedError(`Step "${step.name}" cannot be part of a dry run: ${why}.`);
}

function obstacleIn(step: Step): string | undefined {
  if (step.type === "chunk") return takesMessages.get(step.reader);
  if (step.type !== "tasklet") return undefined;
  if (step.options.makes !== undefined) return "it makes files by its own means, which would last";
  return step.program?.choosesExitCode ? "its program is not run, and so cannot choose the exit code" : undefined;
}
