import { dirname } from "node:path";
import { listAlerts, sendAlerts } from "../../operations/alerts/alerter.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { formatTime, table } from "../display/format.ts";
import { EXIT } from "../exit-codes.ts";
import { loadJobs, locateJobFile } from "../job-file.ts";
import { logEntry, print, printJson, reserveStandardOutput } from "../output.ts";
import { openOrCreate, withRepository, type CommonOptions } from "../repository-options.ts";

export interface AlertsOptions extends CommonOptions {
  readonly job?: string;
  readonly limit: number;
}

/** Sends the alerts of some modules' jobs, or without a module lists the latest. */
export async function alerts(files: readonly string[], options: AlertsOptions): Promise<number> {
  const [first, ...others] = new Set(files.map(locateJobFile));
  if (first === undefined) return list(options).then(() => EXIT.completed);
  if (options.json) reserveStandardOutput();
  const jobs = (await loadJobs([first, ...others])).filter(({ name }) => name === (options.job ?? name));
  const report = await closeAfter(await openOrCreate(options, dirname(first)), (repository) =>
    sendAlerts(repository, jobs, { log: logEntry }),
  );
  // Cron mails whatever is printed, so a pass with nothing to do prints nothing.
  if (options.json) await printJson(report);
  return report.waiting.length > 0 ? EXIT.failed : EXIT.completed;
}

function list(options: AlertsOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const found = await listAlerts(repository, options);
    if (options.json) return printJson(found);
    const rows = found.map(({ time, receiver, state, message, error }) => ({
      Time: formatTime(time),
      To: receiver,
      State: state,
      Alert: message,
      Error: error ?? "",
    }));
    return print(rows.length > 0 ? table(rows) : [`No alert has been raised in ${repository.location}.`]);
  });
}
