import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../errors/errors.ts";
import { createJobRunner, type JobRunnerOptions } from "../../operations/job-runner.ts";
import { keepHidden } from "../../secrets/redact.ts";
import { isLoopback } from "../../server/handler.ts";
import { JobHost } from "../../server/job-host.ts";
import { listen } from "../../server/listen.ts";
import type { Duration } from "../../values/duration.ts";
import { UsageError } from "../exit-codes.ts";
import { loadJobs, locateJobFile } from "../job-file.ts";
import { logEntry, logMessage, print, printJson, reserveStandardOutput } from "../output.ts";
import { openExisting, openOrCreate, type CommonOptions } from "../repository-options.ts";

export interface ServeOptions extends CommonOptions, Omit<JobRunnerOptions, "logDirectory"> {
  readonly port: number;
  readonly host: string;
  readonly tokenFile?: string;
  readonly allowHost?: readonly string[];
  readonly logDir?: string;
  readonly schedules: boolean;
  readonly inboxes: boolean;
  readonly pollEvery?: Duration;
  readonly autoResume: boolean;
  readonly purgeOlderThan?: Duration;
  readonly purgeArchive?: string;
}

/** How long to wait, at the end, for a database that may be away. Whatever is cut short is rolled back. */
const WIND_UP_MS = 5000;

/** Serves until SIGINT or SIGTERM. The jobs that it has started go on without it. */
export async function serve(files: readonly string[], options: ServeOptions): Promise<void> {
  const { host, port, allowHost = [], readOnly, maxRunning, logDir, lease, startTimeout } = options;
  const token = takeToken(options);
  const { schedules, inboxes, pollEvery, autoResume, purgeOlderThan: olderThan, purgeArchive: archive } = options;
  const retention = olderThan === undefined ? undefined : { olderThan, archive };
  if (archive !== undefined && !retention) throw new UsageError("--purge-archive needs --purge-older-than.");
  const superviseOptions = { log: logEntry, schedules, inboxes, pollEvery, autoResume, retention };
  if (options.json) reserveStandardOutput();
  const paths = [...new Set(files.map(locateJobFile))];
  const jobs = await loadJobs(paths);
  const near = paths[0] === undefined ? process.cwd() : dirname(paths[0]);
  const repository = await (jobs.length > 0 && !readOnly ? openOrCreate : openExisting)(options, near);
  try {
    const runner = createJobRunner(repository, jobs, { maxRunning, logDirectory: logDir, lease, startTimeout });
    const allowedHosts = isIP(host) ? allowHost : [host, ...allowHost];
    const jobHost = new JobHost(repository, { ...superviseOptions, jobs: runner });
    const listener = await listen(jobHost.dashboard({ token, allowedHosts, readOnly }), host, port);
    const signalled = nextSignal();
    if (!readOnly) await jobHost.start({ dashboardUrl: listener.url });

    const { url } = listener;
    logMessage("info", `Repository: ${repository.location}${readOnly ? " (read-only)" : ""}`);
    const names = [...runner.jobs.keys()].join(", ");
    logMessage("info", `Jobs: ${names || "none, so nothing can be launched or restarted"}`);
    await (options.json ? printJson({ url, repository: repository.location }) : print([url]));

    logMessage("info", `Got ${await signalled}. The server stops, and the jobs that run go on.`);
    await Promise.all([listener.close(), jobHost.stop()]);
  } finally {
    await Promise.race([repository.close(), sleep(WIND_UP_MS)]);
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
