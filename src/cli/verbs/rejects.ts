import { asShown, type Reject } from "../../domain/reject.ts";
import { describeOrigin } from "../../errors/errors.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import { everyItem, JobExplorer } from "../../repository/history/job-explorer.ts";
import { stepsOfPartitions } from "../../repository/partitions/partitions.ts";
import { excerpt, formatCount, toJson } from "../display/format.ts";
import { print, printJson, report, write } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export interface RejectsOptions extends CommonOptions {
  readonly step?: string;
  readonly source?: string;
  readonly export?: string;
}

/** Lists or exports the records that an execution's instance has skipped. Only one page of them is ever in memory. */
export function rejects(id: number, options: RejectsOptions): Promise<unknown> {
  const { step, source, json } = options;
  return withRepository(options, async (store) => {
    const { instance } = await loadExecution(store, id);
    const explorer = new JobExplorer(store);
    async function* chosen(): AsyncGenerator<Reject> {
      for await (const reject of everyItem<Reject>((page) => explorer.rejects(instance.id, { ...page, step }))) {
        if (source === undefined || reject.source === source) yield reject;
      }
    }
    if (options.export === undefined) return json ? printAsJson(chosen()) : printAsText(chosen());

    async function* open(): AsyncGenerator<Reject> {
      for await (const reject of chosen()) if (reject.replay?.state !== "resolved") yield reject;
    }
    const shared = await stepsOfPartitions(store, instance.id);
    const result = await (
      await import("../../operations/replay/reject-export.ts")
    ).exportRejects(open, shared, options.export);
    const { file, exported, format, encoding, damaged, missing, processed } = result;
    if (damaged > 0) report([`Records in which "\uFFFD" or "?" may stand for a NUL: ${formatCount(damaged)}.`]);
    if (missing > 0)
      report([`Records that left neither text nor an item, and are not in it: ${formatCount(missing)}.`]);
    if (processed > 0) {
      report([
        `Items that an earlier release kept as the processors left them: ${formatCount(processed)}. Do not process them twice.`,
      ]);
    }
    if (json) return printJson(result);
    const form = { raw: `as they were read, in ${encoding}`, jsonl: "as JSON Lines", messages: "as they arrived" }[
      format
    ];
    return print([`Wrote ${formatCount(exported)} of the rejects to ${file}, ${form}.`]);
  });
}

async function printAsJson(all: AsyncIterable<Reject>): Promise<void> {
  let separator = "";
  await write("[");
  for await (const reject of all) {
    const { step, phase, error, source, line, raw, item, replay: state } = asShown(reject);
    const replay = state && { ...state, masked: undefined };
    if (!(await write(`${separator}\n${toJson({ step, phase, error, source, line, raw, item, replay })}`))) return;
    separator = ",";
  }
  await write(separator === "" ? "]\n" : "\n]\n");
}

function replayLines(replay: Reject["replay"]): string[] {
  if (!replay) return [];
  const { state, executionId, error, corrected } = replay;
  const outcome = {
    waiting: "Waits in an unfinished replay.",
    resolved: `Resolved by execution ${executionId}.`,
    failed: `Failed again in execution ${executionId}: ${error}`,
  }[state];
  return [`  ${outcome}`, ...(corrected === null ? [] : [`  Corrected: ${excerpt(corrected)}`])];
}

async function printAsText(all: AsyncIterable<Reject>): Promise<void> {
  let count = 0;
  for await (const reject of all) {
    const { step, phase, error, source, line, raw, item, replay } = asShown(reject);
    const place = source === null ? undefined : describeOrigin({ source, line: line ?? undefined });
    const where = place === undefined || error.includes(place) ? "" : `${place}: `;
    if (
      !(await print([
        `${step}, ${phase}: ${where}${error}`,
        `  ${excerpt(raw ?? toJson(item))}`,
        ...replayLines(replay),
      ]))
    )
      return;
    count++;
  }
  report([`Rejects: ${formatCount(count)}.`]);
}
