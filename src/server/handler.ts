import type { Job } from "../definition/job.ts";
import { readSecrets } from "../definition/secrets.ts";
import { BatchError } from "../errors/errors.ts";
import { createLog, type LogEntry } from "../secrets/log.ts";
import { JobOperator } from "../operations/job-operator.ts";
import { createJobRunner, type JobRunner } from "../operations/job-runner.ts";
import { PrometheusMetrics } from "../operations/telemetry/prometheus.ts";
import { JobExplorer } from "../repository/history/job-explorer.ts";
import { storeOf, type JobRepository } from "../repository/job-repository.ts";
import { OpenFailures } from "../repository/history/open-failures.ts";
import { createApp } from "./app.ts";
import { Guard } from "./guard.ts";
import { SHOWN } from "./overview.ts";

export interface HandlerOptions {
  readonly repository: JobRepository;
  /** The jobs that may be launched and restarted, each with its `module`, or a runner that has them. Default none. */
  readonly jobs?: readonly Job[] | JobRunner | undefined;
  /**
   * What callers must send as `Authorization: Bearer TOKEN`. A handler cannot see who can reach it, so there is no
   * default: give `false` only if your server listens on loopback alone, or checks callers by itself.
   */
  readonly token: string | false;
  /** The path under which it is mounted, such as `"/batch"`. */
  readonly basePath?: string | undefined;
  /** The names by which it is reached, besides `localhost`. */
  readonly allowedHosts?: readonly string[] | undefined;
  /** Refuses to launch, stop, restart and abandon. */
  readonly readOnly?: boolean | undefined;
  /** Told of each request that fails for a reason of the server's own. The default prints to standard error. */
  readonly log?: ((entry: LogEntry) => void) | undefined;
}

export type Handler = (request: Request) => Promise<Response>;

/** The dashboard and the JSON API as a fetch handler, for any server that speaks `Request` and `Response`. */
export function createHandler(options: HandlerOptions): Handler {
  const { repository, jobs = [], token, basePath = "", allowedHosts = [], readOnly = false } = options;
  const { log = ({ message }: LogEntry): void => console.error(`batchwright error: ${message}`) } = options;
  const services = {
    store: storeOf(repository),
    explorer: new JobExplorer(repository),
    operator: new JobOperator(repository),
    runner: "restart" in jobs ? jobs : createJobRunner(repository, jobs),
    metrics: new PrometheusMetrics(repository),
    // One more than are shown tells whether there are more.
    openFailures: new OpenFailures(storeOf(repository), SHOWN.failures + 1),
    readOnly,
  };
  // Once they have been read, secrets are hidden wherever they turn up.
  for (const job of services.runner.jobs.values()) readSecrets(job);
  const app = createApp(services, new Guard(token, allowedHosts), normalPath(basePath), createLog(log, {}));
  return async (request) => app.fetch(request);
}

/** As it stands in a URL, without a slash at its end. */
function normalPath(basePath: string): string {
  if (!/^(\/[^/?#\\]+)*\/?$/.test(basePath)) {
    throw new BatchError("INVALID_USAGE", `A base path looks like "/batch", and "${basePath}" does not.`);
  }
  return new URL(basePath, "http://localhost").pathname.replace(/\/$/, "");
}
