import { Counter, Gauge, Histogram, Registry, type CounterConfiguration } from "prom-client";
import { CRASHED } from "../../domain/exit-status.ts";
import { ExecutionFeed, type Ended } from "../../repository/history/execution-feed.ts";
import { everyItem, JobExplorer } from "../../repository/history/job-explorer.ts";
import { lastPurgedSuccesses } from "../../repository/history/executions.ts";
import { storeOf, type JobRepository, type Store } from "../../repository/job-repository.ts";
import { listLeases } from "../../repository/launches/lease.ts";
import { repositoryTime } from "../../repository/rows.ts";
import { settled } from "../../runtime/awaitable.ts";
import { listSchedules } from "../scheduler.ts";
import { DURATION_BUCKETS, itemOutcomes } from "./measures.ts";

const OUTCOMES = ["completed", "failed", "stopped", "crashed"];

/**
 * The metrics of all jobs in a repository, in whichever processes they run, as Prometheus text. Counters start at the
 * first call of {@link text}, as those of any process do, so keep one of these for as long as you serve it.
 */
export class PrometheusMetrics {
  readonly contentType: string = Registry.PROMETHEUS_CONTENT_TYPE;
  readonly #store: Store;
  readonly #feed: ExecutionFeed;
  readonly #registry = new Registry();
  readonly #metrics = {
    lastSuccess: new Gauge(this.#named("job_last_success_timestamp_seconds", "When the job last completed, or 0.")),
    lastOutcome: new Gauge(this.#named("job_last_outcome", "1 for how the job's last execution ended.", "outcome")),
    lastDuration: new Gauge(this.#named("job_last_duration_seconds", "How long the job's last execution took.")),
    running: new Gauge(this.#named("job_running", "Executions whose process is alive.")),
    orphaned: new Gauge(this.#named("job_orphaned", "Executions marked as running whose process is dead or silent.")),
    runningFor: new Gauge(this.#named("job_running_seconds", "For how long the oldest running execution has run.")),
    overdue: new Gauge(
      this.#named("schedule_overdue_seconds", "For how long the next tick has been due.", "schedule", "time_zone"),
    ),
    ended: new Counter(this.#named("job_executions_total", "Executions that have ended.", "outcome")),
    items: new Counter(
      this.#named("step_items_total", "Items that ended executions have committed.", "step", "outcome"),
    ),
    duration: new Histogram({
      ...this.#named("job_duration_seconds", "How long executions took."),
      buckets: DURATION_BUCKETS,
    }),
  };
  /** For each job, its last execution to end and the end of its last success. */
  readonly #jobs = new Map<string, { last?: Ended; success: number }>();
  #hasStarted = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(repository: JobRepository) {
    this.#store = storeOf(repository);
    this.#feed = new ExecutionFeed(this.#store);
  }

  text(): Promise<string> {
    // Two scrapes at once would count the same executions twice.
    const text = this.#turn.then(() => this.#scrape());
    this.#turn = settled(text);
    return text;
  }

  #named(name: string, help: string, ...labels: string[]): Omit<CounterConfiguration<string>, "collect"> {
    // Prometheus keeps the label `job` for itself.
    return { name: `batchwright_${name}`, help, labelNames: ["job_name", ...labels], registers: [this.#registry] };
  }

  async #scrape(): Promise<string> {
    if (!this.#hasStarted) await this.#start();
    await this.#feed.read((ended) => this.#count(ended));
    const now = await repositoryTime(this.#store);
    await this.#showRunning(now);
    await this.#showSchedules(now);
    const { lastSuccess, lastOutcome, lastDuration } = this.#metrics;
    for (const [job_name, { last, success }] of this.#jobs) {
      lastSuccess.set({ job_name }, success / 1000);
      if (!last) continue;
      lastDuration.set({ job_name }, (last.ended - last.started) / 1000);
      for (const outcome of OUTCOMES) lastOutcome.set({ job_name, outcome }, Number(outcome === outcomeOf(last)));
    }
    return this.#registry.metrics();
  }

  async #start(): Promise<void> {
    for (const ended of await this.#feed.start()) this.#remember(ended);
    const explorer = new JobExplorer(this.#store);
    for await (const job of everyItem<string, string>((page) => explorer.jobs(page))) {
      this.#job(job);
      for (const ended of await this.#feed.backToSuccess(job)) this.#remember(ended);
    }
    for (const { name, success } of await lastPurgedSuccesses(this.#store))
      this.#job(name).success = Math.max(this.#job(name).success, success);
    this.#hasStarted = true;
  }

  async #count(executions: readonly Ended[]): Promise<void> {
    const steps = await this.#feed.stepsOf(executions);
    const { ended, duration, items } = this.#metrics;
    for (const execution of executions) {
      this.#remember(execution);
      ended.inc({ job_name: execution.job, outcome: outcomeOf(execution) });
      duration.observe({ job_name: execution.job }, Math.max(0, execution.ended - execution.started) / 1000);
    }
    for (const { job, step, counts } of steps) {
      for (const [outcome, count] of Object.entries(itemOutcomes(counts)))
        items.inc({ job_name: job, step, outcome }, count);
    }
  }

  #remember(execution: Ended): void {
    const job = this.#job(execution.job);
    if (execution.status === "COMPLETED") job.success = Math.max(job.success, execution.ended);
    if (!job.last || (execution.ended - job.last.ended || execution.id - job.last.id) > 0) job.last = execution;
  }

  #job(job_name: string): { last?: Ended; success: number } {
    const job = this.#jobs.get(job_name) ?? { success: 0 };
    // A counter that first appears at 1 shows no increase, and so raises no alert.
    if (!this.#jobs.has(job_name)) for (const outcome of OUTCOMES) this.#metrics.ended.inc({ job_name, outcome }, 0);
    this.#jobs.set(job_name, job);
    return job;
  }

  async #showRunning(now: number): Promise<void> {
    const leases = await listLeases(this.#store, now);
    for (const { job } of leases) this.#job(job);
    const { running, orphaned, runningFor } = this.#metrics;
    for (const job_name of this.#jobs.keys()) {
      const own = leases.filter(({ job }) => job === job_name);
      const alive = own.filter(({ isAlive }) => isAlive);
      running.set({ job_name }, alive.length);
      orphaned.set({ job_name }, own.length - alive.length);
      runningFor.set({ job_name }, Math.max(0, ...alive.map(({ started }) => now - started)) / 1000);
    }
  }

  async #showSchedules(now: number): Promise<void> {
    const schedules = await listSchedules(this.#store);
    this.#metrics.overdue.reset();
    for (const { job, name, timeZone, next } of schedules) {
      this.#job(job);
      const late = Math.max(0, now - (next?.getTime() ?? now)) / 1000;
      this.#metrics.overdue.set({ job_name: job, schedule: name, time_zone: timeZone }, late);
    }
  }
}

function outcomeOf({ status, code }: Ended): string {
  if (status === "COMPLETED") return "completed";
  // An execution that has been abandoned since it ended still has the exit code that it ended with.
  return code === CRASHED ? "crashed" : status === "STOPPED" || code === "STOPPED" ? "stopped" : "failed";
}
