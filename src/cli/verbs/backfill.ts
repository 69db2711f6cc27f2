import { dirname } from "node:path";
import type { BackfillReport } from "../../operations/backfill/backfill.ts";
import { hasRange, launchFor, valuesOf, type BackfillRange } from "../../operations/backfill/values.ts";
import { JobOperator } from "../../operations/job-operator.ts";
import { groupBy } from "../../values/group-by.ts";
import { commandLine } from "../display/command-line.ts";
import { table } from "../display/format.ts";
import { EXIT, UsageError } from "../exit-codes.ts";
import type { ForegroundOptions } from "../foreground.ts";
import { loadJob, locateJobFile } from "../job-file.ts";
import { logMessage, print, printJson, report } from "../output.ts";
import { splitArgument } from "../parameter-arguments.ts";
import { runSeveral } from "../several-runs.ts";

export interface BackfillVerbOptions extends ForegroundOptions {
  readonly job?: string;
  readonly parallel: number;
}

const EXIT_CODES = {
  COMPLETED: EXIT.completed,
  FAILED: EXIT.failed,
  STOPPED: EXIT.stopped,
  RUNNING: EXIT.runningElsewhere,
};

/** Runs a job for each value of one parameter, and ends with a summary. */
export function backfill(file: string, args: readonly string[], options: BackfillVerbOptions): Promise<number> {
  return runSeveral(options, async (open) => {
    const range = { ...rangeIn(args), parallel: options.parallel };
    const path = locateJobFile(file);
    const job = await loadJob(path, options.job);
    // The operator checks these too, but only once the repository exists, and a bad command must create nothing.
    for (const value of valuesOf(job, range)) await launchFor(job, range, value);
    const result = await open(dirname(path), (repository, { onStart, ...launching }) =>
      new JobOperator(repository, launching).backfill(job, {
        ...range,
        onStart,
        onEnd: ({ value, outcome }) =>
          logMessage(outcome === "failed" ? "warn" : "info", `${range.parameter}=${String(value)}: ${outcome}.`),
      }),
    );
    await (options.json
      ? printJson({ job: job.name, parameter: range.parameter, ...result })
      : print(summaryOf(result)));
    if (result.status !== "COMPLETED")
      report(["", "To go on with what is not complete:", `  ${commandLine(process.argv.slice(2))}`]);
    return EXIT_CODES[result.status];
  });
}

/** The parameter that varies is the one with a range, or else the first. */
function rangeIn(args: readonly string[]): BackfillRange {
  const pairs = args.map(splitArgument);
  const [varying = pairs[0], second] = pairs.filter(([, text]) => hasRange(text));
  if (!varying || second) throw new UsageError("A backfill takes a range or a list for one parameter.");
  if (new Set(pairs.map(([name]) => name)).size < pairs.length)
    throw new UsageError("A backfill takes each parameter once. Give a list with commas.");
  return {
    parameter: varying[0],
    values: varying[1],
    parameters: Object.fromEntries(pairs.filter((each) => each !== varying)),
  };
}

function summaryOf({ runs }: BackfillReport): string[] {
  const rows = runs.map(({ value, outcome, executionId, reason }) => ({
    Value: String(value),
    Outcome: outcome,
    Execution: { figure: String(executionId ?? "") },
    Reason: reason?.split("\n")[0] ?? "",
  }));
  const counts = [...groupBy(runs, ({ outcome }) => outcome)].map(([outcome, all]) => `${all.length} ${outcome}`);
  return [...table(rows), "", `Backfill: ${counts.join(", ")}.`];
}
