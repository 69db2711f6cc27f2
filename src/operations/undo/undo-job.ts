import { unguarded } from "../../database/guarded-transaction.ts";
import { step, type ChunkStep } from "../../definition/chunk-step.ts";
import type { Job } from "../../definition/job.ts";
import type { Locks, Step } from "../../definition/step.ts";
import { repeat, tasklet, type Tasklet } from "../../definition/tasklet.ts";
import { applyChanges, decodeContext, WorkingContext } from "../../domain/execution-context.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import type { WriteScope } from "../../domain/scope.ts";
import { UNDO_EXECUTION, UNDO_SKIPS, UndoConflictError, undoJobName } from "../../domain/undo.ts";
import { StagingArea } from "../../files/output/staging-area.ts";
import { revertFile, type FileAccess } from "../../files/undo/file-reversal.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { outputsOf } from "../../item/item-writer.ts";
import { forwarding } from "../../item/scope-use.ts";
import type { Store } from "../../repository/job-repository.ts";
import { loadJobContext } from "../../repository/launches/ownership.ts";
import { owedOutput } from "../../repository/owed.ts";
import { END, type StoredEntry, type UndoLog } from "../../repository/undo/undo-log.ts";
import { beginUndo, finishUndo, retireCheckpoint } from "../../repository/undo/undone-instances.ts";
import { changesIn, tablesOf, type RowChange } from "../../sql/undo/recorded-table.ts";
import { ROWS_PER_ENTRY } from "../../sql/undo/row-recorder.ts";
import { isRemote } from "../../stores/paths.ts";
import { groupBy } from "../../values/group-by.ts";
import { removeLeftovers } from "../leftovers.ts";
import { committedBy, type UndoPlan, type Unit, type Work } from "./undo-plan.ts";

/**
 * The job that takes an instance back. Between the steps that close the instance and free it, each step that ran has a
 * step that calls its `undo` function, and one that reverts its entries. They are the same whenever the undo is resumed.
 */
export function undoJob(store: Store, plan: UndoPlan, skipsConflicts: boolean): Job {
  const { family, units } = plan;
  const [{ definition }] = family;
  const works = units.flatMap((unit) => unit.works);
  const nameFor = uniqueNames();

  const close = tasklet(nameFor("close the instance"), async ({ tx }) => {
    await beginUndo(
      store,
      unguarded(tx),
      family,
      await owedOutput(
        store,
        family.map(({ id }) => id),
      ),
    );
  });
  const fence = tasklet(nameFor("drop unfinished work"), async () => {
    for (const work of works) await dropUnfinished(store, work);
    const stores = (job: string): Job["stores"] => family.find((each) => each.job === job)?.definition.stores;
    const [unreached] = await removeLeftovers(store, family, stores);
    if (unreached) throw new JobOperationError(`${unreached.message} Undo again where that store can be reached.`);
  });
  const free = tasklet(nameFor("free the instance"), ({ tx }) => finishUndo(store, unguarded(tx), family));

  const reversals = units.flatMap((unit) =>
    [...groupBy(unit.works, ({ log }) => log)].flatMap(([log, own]): Step[] => {
      const calls = own.filter((work) => typeof work.step.options.undo === "function");
      const options = own[0]?.database && { database: own[0].database };
      const name = unit.member === family[0] ? unit.visit.step : `${unit.member.job}: ${unit.visit.step}`;
      const reverting = { ...options, skipsConflicts, access: accessOf(plan) };
      return [
        ...(calls.length > 0 ? [tasklet(nameFor(`${name} (function)`), calling(store, calls), options)] : []),
        revertingStep(nameFor(name), unit, log, reverting),
      ];
    }),
  );

  const { module, stores } = definition;
  return {
    type: "batchwright.job",
    name: undoJobName(definition.name),
    nonIdentifying: [UNDO_EXECUTION, UNDO_SKIPS],
    steps: [close, fence, ...reversals, free],
    locks: locksOf(family),
    ...(module && { module }),
    ...(stores && { stores }),
    ...(definition.alerts && { alerts: { to: definition.alerts.to } }),
  };
}

/** All that the jobs and their steps have asked for, each in the strictest mode. */
function locksOf(family: UndoPlan["family"]): Locks {
  const all = family.flatMap(({ definition: { locks }, params, steps }) => [
    typeof locks === "function" ? locks(params) : locks,
    ...[...steps.values()].map(({ options }) => ("locks" in options ? options.locks : undefined)),
  ]);
  const exclusive = new Set(all.flatMap((each) => each?.exclusive ?? []));
  const shared = new Set(all.flatMap((each) => each?.shared ?? []).filter((name) => !exclusive.has(name)));
  const timeout = all.find((each) => each?.timeout)?.timeout;
  return { exclusive: [...exclusive], shared: [...shared], ...(timeout && { timeout }) };
}

/** Numbers the names that come again, as those of a loop's steps do. */
function uniqueNames(): (wanted: string) => string {
  const counts = new Map<string, number>();
  const taken = new Set<string>();
  return (wanted) => {
    const stem = wanted.slice(0, 90);
    let [name, count] = [stem, counts.get(stem) ?? 1];
    while (taken.has(name)) name = `${stem} (${++count})`;
    counts.set(stem, count);
    taken.add(name);
    return name;
  };
}

/** Shuts out a process that may only be frozen, and removes the hidden files of an output that was never published. */
async function dropUnfinished(store: Store, { log, member, visit, step }: Work): Promise<void> {
  if (log.target !== store) await retireCheckpoint(store, log.target, member, visit);
  if (visit.phase === "completed" || step.type !== "chunk") return;
  for (const path of outputsOf(step.writer))
    if (!isRemote(path)) await new StagingArea(path, visit.key).sweep(Infinity, []);
}

/** How the files of each instance are reached, by the key of a visit. */
export function accessOf({ units }: UndoPlan): (visit: string) => FileAccess {
  return (key) => {
    const unit = units.find(({ visit }) => visit.key === key);
    const paths = unit?.works.flatMap(({ step }) =>
      step.type === "chunk" ? outputsOf(step.writer) : (step.paths ?? []),
    );
    return { stores: unit?.member.definition.stores, paths: paths ?? [] };
  };
}

const CALLED = "called";

/** Calls the `undo` function of each work that has committed, in a transaction of its own, with the scope that the work had. */
function calling(store: Store, works: readonly Work[]): Tasklet["run"] {
  return async (scope) => {
    const at = scope.context.get<number>(CALLED) ?? 0;
    const work = works[at] as Work;
    const { member, visit, partition, step } = work;
    const checkpoint = await committedBy(store, work);
    if (checkpoint && typeof step.options.undo === "function") {
      const jobContext = applyChanges(await loadJobContext(store, member.lastId), checkpoint.jobContextChanges);
      await step.options.undo({
        ...scope,
        params: member.params,
        context: new WorkingContext(decodeContext(checkpoint.context)),
        jobContext: new WorkingContext(decodeContext(jobContext)),
        step: { ...scope.step, job: member.job, name: visit.step, instanceId: member.id, key: visit.key, partition },
      });
    }
    scope.context.set(CALLED, at + 1);
    return at + 1 < works.length ? repeat() : undefined;
  };
}

interface Reverting extends Pick<ChunkStep["options"], "database"> {
  readonly skipsConflicts: boolean;
  readonly access: (visit: string) => FileAccess;
}

/**
 * Reverts a log's entries back to the first of a unit, with those of any step that ran beside it. An entry is a chunk,
 * and is deleted with that. The items are the keys of its rows, or the place of its file.
 */
function revertingStep(
  name: string,
  unit: Unit,
  log: UndoLog,
  { skipsConflicts, access, ...options }: Reverting,
): ChunkStep {
  const tableOf = tablesOf(log);
  /** The entry of the chunk that is being written. */
  let current!: { readonly stored: StoredEntry; readonly changes: readonly RowChange[] };

  const reader: ItemReader<string, number> = {
    kind: "undo entries",
    async open(position = END) {
      const entries = log.newestFirst(await log.startOf(unit.visit.key), position);
      return {
        position: () => position,
        async read() {
          const { value: stored, done } = await entries.next();
          if (done) return null;
          const { entry } = stored;
          const changes = entry.kind === "rows" ? changesIn(entry, stored.stamp) : [];
          position = stored.id;
          return {
            records: entry.kind === "rows" ? changes.map(({ key }) => key) : [entry.place],
            origin: () => ({ source: entry.kind === "rows" ? entry.table : entry.place }),
            enlist({ tx }) {
              current = { stored, changes };
              log.remove(tx, stored);
            },
            async skipped(indexes, { tx }) {
              if (entry.kind !== "rows") return;
              const { table } = (await tableOf(entry)).images;
              log.markSkipped(
                tx,
                table.name,
                indexes.map((at) => changes[at]?.key ?? ""),
              );
            },
          };
        },
      };
    },
  };

  async function write(keys: readonly string[], scope: WriteScope): Promise<void> {
    const { stored, changes } = current;
    const { entry } = stored;
    if (entry.kind !== "rows")
      return revertFile(entry, access(stored.visit), () => log.copyOf(stored, entry.place), scope);
    // A search for conflicts gives a part of the chunk, whose keys all differ.
    const first = changes.findIndex(({ key }) => key === keys[0]);
    await (await tableOf(entry)).revert(scope.tx, changes.slice(first, first + keys.length));
  }

  const skip = { limit: Infinity, on: (error: unknown) => error instanceof UndoConflictError };
  return step(name, { ...options, chunkSize: ROWS_PER_ENTRY, ...(skipsConflicts && { skip }) })
    .read(reader)
    .write({ open: () => ({ write: forwarding([], write) }) });
}
