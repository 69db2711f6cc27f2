import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { dirname } from "node:path";
import type { Job } from "../../definition/job.ts";
import { importJobModule, jobsAmong } from "../../definition/job-module.ts";
import type { Duration } from "../../domain/duration.ts";
import { messageOf } from "../../domain/errors.ts";
import type { LogEntry } from "../../domain/log.ts";
import { keepHidden } from "../../domain/secrets.ts";
import { createJobRunner } from "../../operations/job-runner.ts";
import { isLoopback } from "../../server/guard.ts";
import { createHandler } from "../../server/handler.ts";
import { listen } from "../../server/listen.ts";
import { entryLine } from "../display/log-lines.ts";
import { UsageError } from "../exit-codes.ts";
import { loadJob, locateJobFile } from "../job-file.ts";
import { print, printJson, report, reserveStandardOutput } from "../output.ts";
import { openExisting, openOrCreate, type CommonOptions } from "../repository-options.ts";

export interface ServeOptions extends CommonOptions {
  readonly port: number;
  readonly host: string;
  readonly tokenFile?: string;
  readonly allowHost?: readonly string[];
  readonly readOnly?: boolean;
  readonly maxRunning?: number;
  readonly logDir?: string;
  readonly lease?: Duration;
}

const logEntry = (entry: LogEntry): void => report([entryLine(entry)]);

/** Serves until SIGINT or SIGTERM. The jobs that it has started go on without it. */
export async function serve(files: readonly string[], options: ServeOptions): Promise<void> {
  const { host, port, allowHost = [], readOnly, maxRunning, logDir, lease } = options;
  const token = takeToken(options);
  if (options.json) reserveStandardOutput();
  const paths = [...new Set(files.map(locateJobFile))];
  const jobs = await loadJobs(paths);
  const near = paths[0] === undefined ? process.cwd() : dirname(paths[0]);
  const repository = await (jobs.length > 0 && !readOnly ? openOrCreate : openExisting)(options, near);
  try {
    const runner = createJobRunner(repository, jobs, { maxRunning, logDirectory: logDir, lease });
    const allowedHosts = isIP(host) ? allowHost : [host, ...allowHost];
    const handler = createHandler({ repository, jobs: runner, token, allowedHosts, readOnly, log: logEntry });
    const listener = await listen(handler, host, port);
    const signalled = nextSignal();
    const { url } = listener;
    await (options.json ? printJson({ url, repository: repository.location }) : print([url]));
    await signalled;
    await listener.close();
  } finally {
    await repository.close();
  }
}

/** The token is never an argument, which any user of the host could read, and no job inherits it. */
function takeToken({ tokenFile, host, allowHost }: ServeOptions): string | false {
  const token = (tokenFile === undefined ? process.env.BATCHWRIGHT_TOKEN : readTokenFile(tokenFile))?.trim();
  delete process.env.BATCHWRIGHT_TOKEN;
  if (token !== undefined) {
    keepHidden(token);
    return token;
  }
  if (isLoopback(host) && allowHost === undefined) return false;
  const way = allowHost === undefined ? `on ${host}` : "by another name than localhost";
  throw new UsageError(`A server that is reached ${way} needs a token. Set BATCHWRIGHT_TOKEN, or give --token-file.`);
}

function readTokenFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw new UsageError(`Cannot read the token: ${messageOf(error)}`);
  }
}

/** Every job that the files export. One that several of them export is registered once. */
async function loadJobs(paths: readonly string[]): Promise<Job[]> {
  const jobs = new Map<Job, Job>();
  for (const path of paths) {
    const exported = jobsAmong(await importJobModule(path));
    // This says in its own words that the file exports none.
    if (exported.length === 0) await loadJob(path, undefined);
    for (const job of exported) if (!jobs.has(job)) jobs.set(job, await loadJob(path, job.name));
  }
  return [...jobs.values()];
}

/** A second signal finds no listener, and so ends the process at once. */
function nextSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const take = (signal: NodeJS.Signals): void => {
      process.off("SIGINT", take).off("SIGTERM", take);
      resolve(signal);
    };
    process.on("SIGINT", take).on("SIGTERM", take);
  });
}
