import type { ResourceLock } from "../../domain/lock.ts";
import { JobExplorer } from "../../repository/history/job-explorer.ts";
import { describeOwner } from "../../repository/launches/owner.ts";
import { formatTime } from "../display/format.ts";
import { table, type TableColumn } from "../display/table.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

const COLUMNS: readonly TableColumn<ResourceLock>[] = [
  { title: "Resource", cell: ({ resource }) => resource },
  { title: "Mode", cell: ({ mode }) => mode },
  { title: "State", cell: ({ state }) => state },
  { title: "Since", cell: ({ since }) => formatTime(since) },
  { title: "Execution", cell: ({ executionId }) => String(executionId), alignRight: true },
  { title: "Job", cell: ({ job }) => job },
  { title: "Step", cell: ({ step }) => step ?? "" },
  { title: "Owner", cell: ({ owner }) => describeOwner(owner) + (owner.state === "alive" ? "" : ` (${owner.state})`) },
];

export function locks(options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const found = await new JobExplorer(repository).locks();
    if (options.json) return printJson(found);
    return print(found.length > 0 ? table(COLUMNS, found) : [`No locks are held in ${repository.location}.`]);
  });
}
