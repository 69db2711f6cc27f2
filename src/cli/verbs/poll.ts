import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { Arrival } from "../../domain/arrival.ts";
import { hasInbox } from "../../operations/inbox/look.ts";
import { noInbox, poll as pollInboxes } from "../../operations/inbox/poll.ts";
import { arrivalPage } from "../../repository/inbox/arrival-list.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import { table } from "../display/format.ts";
import { EXIT } from "../exit-codes.ts";
import type { ForegroundOptions } from "../foreground.ts";
import { loadJob, loadJobs, locateJobFile } from "../job-file.ts";
import { logMessage, print, printJson } from "../output.ts";
import { runSeveral } from "../several-runs.ts";

export interface PollVerbOptions extends ForegroundOptions {
  readonly job?: string;
}

const EXIT_CODES = { COMPLETED: EXIT.completed, FAILED: EXIT.failed, STOPPED: EXIT.stopped };

/** Runs what waits in the inboxes of a module's jobs, and shows what became of each file and what is left. */
export function poll(file: string, options: PollVerbOptions): Promise<number> {
  return runSeveral(options, async (open) => {
    const path = locateJobFile(file);
    const jobs = (options.job === undefined ? await loadJobs([path]) : [await loadJob(path, options.job)]).filter(
      hasInbox,
    );
    if (jobs.length === 0) throw noInbox();
    return open(dirname(path), async (repository, launching) => {
      for (const { name, inbox } of jobs) announce(name, inbox.files);
      const { status, files } = await pollInboxes(repository, jobs, launching);
      const waiting: Arrival[] = [];
      for (const { name } of jobs) {
        const { items } = await arrivalPage(storeOf(repository), { job: name, unfinished: true, limit: 1000 });
        waiting.push(...items.reverse());
      }
      await (options.json ? printJson({ status, files, waiting }) : print(reportLines([...files, ...waiting])));
      return EXIT_CODES[status];
    });
  });
}

/** Cron's working directory is seldom the shell's, and a folder that is not there looks like an empty one. */
function announce(job: string, files: string): void {
  logMessage("info", `Inbox of job "${job}": ${placeOf(files)}`);
  const folder = dirname(placeOf(files).replace(/[*?[{].*/s, "_"));
  if (!isRemote(files) && !existsSync(folder)) logMessage("warn", `There is no folder ${folder}.`);
}

function reportLines(files: readonly Arrival[]): string[] {
  const rows = [...new Map(files.map((each) => [each.id, each])).values()].map((each) => ({
    Job: each.job,
    File: each.file,
    State: each.state,
    Execution: { figure: String(each.executionId ?? "") },
    Reason: each.reason ?? "",
  }));
  return rows.length > 0 ? table(rows) : ["No file waits."];
}
