import type { Owed } from "../../domain/owed.ts";
import { abandonAlerts } from "../../operations/alerts/alerter.ts";
import { abandonFiles } from "../../operations/inbox/listing.ts";
import { JobOperator } from "../../operations/job-operator.ts";
import { abandonBackfills, abandonQueued, abandonTicks, listOwed } from "../../operations/owed.ts";
import { purge as purgeHistory, type PurgeOptions, type PurgeReport } from "../../operations/purge.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import { headline, resultJson } from "../display/execution-view.ts";
import { formatCount, formatTime, table } from "../display/format.ts";
import { UsageError } from "../exit-codes.ts";
import { print, printJson } from "../output.ts";
import { recordedJobs, recordedStores } from "../recorded-stores.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export async function stop(id: number, options: CommonOptions & { readonly wait?: boolean }): Promise<void> {
  const execution = await withRepository(options, async (repository) => {
    const operator = new JobOperator(repository);
    const asked = await operator.stop(id);
    return options.wait ? operator.waitFor(asked.id) : asked;
  });
  await (options.json ? printJson(resultJson(execution)) : print([headline(execution)]));
}

export interface AbandonOptions extends CommonOptions {
  readonly discard?: boolean;
  readonly ticks?: string;
  readonly queued?: string;
  readonly files?: string;
  readonly alerts?: string;
  readonly backfills?: string;
}

const GIVING_UP = {
  ticks: abandonTicks,
  queued: abandonQueued,
  files: abandonFiles,
  alerts: abandonAlerts,
  backfills: abandonBackfills,
};

export function abandon(id: number | undefined, options: AbandonOptions): Promise<unknown> {
  const { json } = options;
  const given = (Object.keys(GIVING_UP) as (keyof typeof GIVING_UP)[]).filter((name) => options[name] !== undefined);
  if (given.length !== (id === undefined ? 1 : 0)) {
    throw new UsageError(
      "Give one of EXECUTION_ID, --ticks JOB, --queued JOB, --files JOB, --alerts JOB and --backfills JOB.",
    );
  }
  return withRepository(options, async (repository) => {
    if (id === undefined) {
      const [kind = "ticks"] = given;
      const givenUp = await GIVING_UP[kind](repository, `${options[kind]}`);
      return json ? printJson({ givenUp }) : print(givenUp.length > 0 ? givenUpLines(givenUp) : ["None waits."]);
    }
    // An unknown execution is refused as it is by every verb.
    await loadExecution(repository, id);
    const givenUp = await listOwed(repository, { executionId: id });
    const execution = await new JobOperator(repository).abandon(id, { ...options, stores: recordedStores(repository) });
    if (json) return printJson({ ...resultJson(execution), givenUp });
    return print([headline(execution), ...givenUpLines(givenUp)]);
  });
}

function givenUpLines(givenUp: readonly Owed[]): string[] {
  return givenUp.map(({ what }) => `Given up: ${what}`);
}

export async function purge(options: CommonOptions & PurgeOptions): Promise<void> {
  const { preview = false } = options;
  const report = await withRepository(options, (repository) =>
    purgeHistory(repository, { ...options, stores: recordedStores(repository), jobs: recordedJobs(repository) }),
  );
  await (options.json ? printJson({ ...report, preview }) : print(reportLines(report, preview)));
}

function reportLines(
  { before, instances, executions, kept, jobs, unreached = [] }: PurgeReport,
  preview: boolean,
): string[] {
  const rows = jobs.map((each) => ({
    Job: each.job,
    Instances: { figure: formatCount(each.instances) },
    Executions: { figure: formatCount(each.executions) },
  }));
  const what = `${counted(instances, "instance")} with ${counted(executions, "execution")}`;
  return [
    ...(jobs.length > 0 ? [...table(rows), ""] : []),
    `${preview ? "Would purge" : "Purged"} ${what} that ended before ${formatTime(before)}.`,
    ...(kept > 0
      ? [
          `Kept as unfinished or undoable, as part of an unfinished job, or for the messages owed: ${counted(kept, "instance")}.`,
        ]
      : []),
    ...unreached.map((message) => `${message} Its instance is kept.`),
  ];
}

function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
