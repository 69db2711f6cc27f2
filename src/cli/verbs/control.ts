import type { JobExecution } from "../../domain/job-execution.ts";
import { JobOperator } from "../../operations/job-operator.ts";
import { headline, resultJson } from "../display/execution-view.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export interface StopOptions extends CommonOptions {
  readonly wait?: boolean;
}

export function stop(id: number, options: StopOptions): Promise<void> {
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
