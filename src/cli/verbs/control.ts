import type { JobExecution } from "../../domain/job-execution.ts";
import { JobOperator } from "../../operations/job-operator.ts";
import { purge as purgeHistory, type PurgeOptions, type PurgeReport } from "../../operations/purge.ts";
import { headline, resultJson } from "../display/execution-view.ts";
import { formatCount, formatTime, table } from "../display/format.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export function stop(id: number, options: CommonOptions & { readonly wait?: boolean }): Promise<void> {
  return operate(options, async (operator) => {
    const asked = await operator.stop(id);
    return options.wait ? operator.waitFor(id) : asked;
  });
}

export function abandon(id: number, options: CommonOptions): Promise<void> {
  return operate(options, (operator) => operator.abandon(id));
}

async function operate(options: CommonOptions, act: (operator: JobOperator) => Promise<JobExecution>): Promise<void> {
  const execution = await withRepository(options, (repository) => act(new JobOperator(repository)));
  await (options.json ? printJson(resultJson(execution)) : print([headline(execution)]));
}

export async function purge(options: CommonOptions & PurgeOptions): Promise<void> {
  const { preview = false } = options;
  const report = await withRepository(options, (repository) => purgeHistory(repository, options));
  await (options.json ? printJson({ ...report, preview }) : print(reportLines(report, preview)));
}

function reportLines({ before, instances, executions, kept, jobs }: PurgeReport, preview: boolean): string[] {
  const rows = jobs.map((each) => ({
    Job: each.job,
    Instances: { figure: formatCount(each.instances) },
    Executions: { figure: formatCount(each.executions) },
  }));
  const what = `${counted(instances, "instance")} with ${counted(executions, "execution")}`;
  return [
    ...(jobs.length > 0 ? [...table(rows), ""] : []),
    `${preview ? "Would purge" : "Purged"} ${what} that ended before ${formatTime(before)}.`,
    ...(kept > 0 ? [`Kept as unfinished, or as part of an unfinished job: ${counted(kept, "instance")}.`] : []),
  ];
}

function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
