import { shownParameter } from "../../domain/job-parameters.ts";
import { itemToJson } from "../../domain/reject.ts";
import type { WorkerState } from "../../domain/worker.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { describeOwner } from "../../repository/launches/owner.ts";
import { QueuedLaunches, type QueuedLaunch } from "../../repository/launches/queued-launches.ts";
import { listWorkers } from "../../repository/launches/workers.ts";
import { formatTime } from "../display/format.ts";
import { table, type TableColumn } from "../display/table.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

const WORKER_COLUMNS: readonly TableColumn<WorkerState>[] = [
  { title: "Worker", cell: describeOwner },
  { title: "Status", cell: ({ status }) => status },
  { title: "Pool", cell: ({ pool }) => pool },
  { title: "Busy", cell: ({ busy, slots }) => `${busy}/${slots}`, alignRight: true },
  { title: "Last seen", cell: ({ lastSeen }) => formatTime(lastSeen) },
  {
    title: "Jobs",
    cell: ({ versions }) =>
      Object.entries(versions)
        .map(([job, version]) => `${job} (${version})`)
        .join(", "),
  },
];

interface ShownLaunch extends Pick<QueuedLaunch, "id" | "job" | "version" | "pool" | "executionId" | "createTime"> {
  readonly parameters: object;
}

const LAUNCH_COLUMNS: readonly TableColumn<ShownLaunch>[] = [
  { title: "Launch", cell: ({ id }) => id },
  { title: "Queued job", cell: ({ job, version }) => `${job} (${version})` },
  { title: "Pool", cell: ({ pool }) => pool },
  { title: "Since", cell: ({ createTime }) => formatTime(createTime) },
  { title: "Execution", cell: ({ executionId }) => String(executionId ?? ""), alignRight: true },
  { title: "Parameters", cell: ({ parameters }) => itemToJson(parameters) },
];

export function workers(options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const store = storeOf(repository);
    const found = await listWorkers(store);
    const queued = (await new QueuedLaunches(store).list()).map(toShown);
    if (options.json) return printJson({ workers: found, queued });
    return print([
      ...(found.length > 0 ? table(WORKER_COLUMNS, found) : [`No worker serves ${repository.location}.`]),
      ...(queued.length > 0 ? ["", ...table(LAUNCH_COLUMNS, queued)] : []),
    ]);
  });
}

function toShown({ id, job, version, pool, executionId, createTime, parameters }: QueuedLaunch): ShownLaunch {
  const values = Object.fromEntries(parameters.map((each) => [each.name, shownParameter(each)]));
  return { id, job, version, pool, executionId, createTime, parameters: values };
}
