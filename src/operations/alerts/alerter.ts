import { checkJob } from "../../definition/checks/job-checks.ts";
import type { Job } from "../../definition/job.ts";
import { describeReceiver, type AlertDelivery } from "../../domain/alert.ts";
import type { Owed } from "../../domain/owed.ts";
import { Abort } from "../../engine/abort.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { abandonReadings, owedReadings } from "../../repository/alerts/alert-cursor.ts";
import {
  abandonDeliveries,
  awaitedReceivers,
  claimNext,
  listDeliveries,
  owedAlerts,
  type AlertFilter,
} from "../../repository/alerts/deliveries.ts";
import { storeOf, type JobRepository, type Store } from "../../repository/job-repository.ts";
import { createLog, type LogEntry } from "../../secrets/log.ts";
import { Backoff } from "../backoff.ts";
import { AlertWatch } from "./alert-watch.ts";
import { send, SEND_TIMEOUT_MS } from "./receivers.ts";

export interface AlertOptions {
  readonly log?: ((entry: LogEntry) => void) | undefined;
  /** For the links of jobs whose `alerts` name no dashboard. The default is where `serve` listens by default. */
  readonly dashboardUrl?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** How long a sender has an alert to itself. If it is killed, another repeats the alert after that. */
const CLAIM_MS = 1.5 * SEND_TIMEOUT_MS;

/** Raises and sends the alerts of some jobs. It runs apart from them, so nothing that happens here can fail one. */
export class Alerter {
  readonly #store: Store;
  readonly #jobs: readonly string[];
  readonly #watches: readonly AlertWatch[];
  readonly #options: AlertOptions;
  readonly #backoffs = new Map<string, Backoff>();

  constructor(repository: JobRepository, jobs: readonly Job[], options: AlertOptions) {
    const { dashboardUrl = "http://127.0.0.1:4680" } = options;
    this.#store = storeOf(repository);
    this.#jobs = jobs.map(({ name }) => name);
    this.#watches = jobs.flatMap(({ name, alerts }) =>
      alerts ? [new AlertWatch(this.#store, name, alerts, dashboardUrl)] : [],
    );
    this.#options = options;
  }

  async raise(): Promise<void> {
    for (const watch of this.#watches) await watch.look(this.#options.signal);
  }

  /** Sends to each receiver until nothing waits for it, or it fails. Resolves to how many alerts have arrived. */
  async deliver(): Promise<number> {
    const receivers = await awaitedReceivers(this.#store, this.#jobs);
    const counts = await Promise.all(receivers.map((key) => this.#deliverTo(key)));
    return counts.reduce((sum, count) => sum + count, 0);
  }

  async #deliverTo(key: string): Promise<number> {
    const { log: sink = () => {}, signal } = this.#options;
    const backoff = this.#backoffs.get(key) ?? new Backoff();
    this.#backoffs.set(key, backoff);
    for (let sent = 0; ; sent++) {
      const claim =
        backoff.isWaiting || signal?.aborted ? undefined : await claimNext(this.#store, key, this.#jobs, CLAIM_MS);
      if (!claim) return sent;
      const { alert, receiver } = claim;
      const abort = new Abort(signal).after(`${SEND_TIMEOUT_MS}ms`, "An alert");
      const error = await send(alert, receiver, abort.signal).finally(() => abort.release());
      await claim.end(error);
      const log = createLog(sink, { job: alert.job, alert: alert.id });
      if (error !== null) {
        log.warn(`An alert has not reached ${describeReceiver(receiver)}, and will be sent again. ${error}`);
        backoff.fail();
        return sent;
      }
      log.info(`Told ${describeReceiver(receiver)}: ${alert.message}`);
      backoff.reset();
    }
  }
}

export interface AlertReport {
  readonly sent: number;
  /** What could not be sent, for each job and receiver. */
  readonly waiting: readonly Owed[];
}

/** Raises the jobs' alerts and sends what waits, once. It is what `serve` does all the time. */
export async function sendAlerts(
  repository: JobRepository,
  jobs: readonly Job[],
  options: AlertOptions = {},
): Promise<AlertReport> {
  jobs.forEach(checkJob);
  if (!jobs.some(({ alerts }) => alerts)) throw new JobDefinitionError("None of these jobs has `alerts`.");
  const alerter = new Alerter(repository, jobs, options);
  await alerter.raise();
  const sent = await alerter.deliver();
  const failed = await owedAlerts(storeOf(repository), 0);
  return { sent, waiting: failed.filter(({ job }) => jobs.some(({ name }) => name === job)) };
}

/** The latest alerts, newest first, with an entry for each receiver. */
export function listAlerts(repository: JobRepository, filter: AlertFilter = {}): Promise<AlertDelivery[]> {
  return listDeliveries(storeOf(repository), filter);
}

/** Gives up a job's alerts that have not been sent, or not even been looked for, and resolves to them. */
export async function abandonAlerts(repository: JobRepository, job: string): Promise<Owed[]> {
  const store = storeOf(repository);
  const waiting = [...(await owedReadings(store, Infinity)), ...(await owedAlerts(store, Infinity))];
  await abandonReadings(store, job);
  await abandonDeliveries(store, job);
  return waiting.filter((each) => each.job === job);
}
