import { setImmediate as nextTurn } from "node:timers/promises";
import { ABSENT, type FileContent, type FileEntry, type UndoConflict, type UndoPreview } from "../../domain/undo.ts";
import { describeGone, fileAt, judge, type FileAccess } from "../../files/undo/file-reversal.ts";
import type { Store } from "../../repository/job-repository.ts";
import type { UndoLog } from "../../repository/undo/undo-log.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import {
  changesIn,
  referredToBy,
  tablesOf,
  type RecordedTable,
  type RowChange,
} from "../../sql/undo/recorded-table.ts";
import { hasTriggers, stateOf } from "../../sql/undo/row-images.ts";
import { AssumedStates } from "./assumed-states.ts";
import { accessOf } from "./undo-job.ts";
import { committedBy, type UndoPlan } from "./undo-plan.ts";

const MOST_LISTED = 100;

/** Stands for the state of a row that has a conflict, and so stays as it is. */
const SKIPPED = -1;

/** Goes through the record as an undo would, and only reads. */
export async function preview(store: Store, plan: UndoPlan, expires: Date | null): Promise<UndoPreview> {
  const findings = new Findings();
  const [functions, stays] = [new Set<string>(), findings.stays];
  const files: { order: number; entry: FileEntry; access: FileAccess }[] = [];
  const access = accessOf(plan);
  for (const log of plan.logs) {
    for (const { visit, entry } of await previewRows(log, findings)) {
      files.push({ order: plan.units.findIndex((unit) => unit.visit.key === visit), entry, access: access(visit) });
    }
  }
  await previewFiles(
    files.sort((a, b) => a.order - b.order),
    findings,
  );

  for (const { visit, works } of plan.units) {
    for (const work of works) {
      const { undo } = work.step.options;
      if (undo === undefined || !(await committedBy(store, work))) continue;
      if (undo === "none") stays.add(`Step "${visit.step}" has undo: "none", so what it did outside the record stays.`);
      else functions.add(visit.step);
    }
  }
  for (const { step } of plan.borrowed)
    stays.add(`Step "${step}" found its job's work done by another launch, which stays.`);
  const [{ job, lastId }] = plan.family;
  const { conflicts, conflictCount } = findings;
  const lists = {
    tables: [...findings.tables.values()],
    files: findings.files,
    functions: [...functions],
    stays: [...stays],
  };
  return { job, executionId: lastId, expires, ...lists, conflictCount, conflicts };
}

class Findings {
  readonly tables = new Map<string, { table: string; deletes: number; restores: number; inserts: number }>();
  readonly files: UndoPreview["files"][number][] = [];
  readonly stays = new Set<string>();
  readonly conflicts: UndoConflict[] = [];
  conflictCount = 0;

  addConflict(conflict: UndoConflict): void {
    if (++this.conflictCount <= MOST_LISTED) this.conflicts.push(conflict);
  }

  count(table: string, { before, after }: RowChange): void {
    let counts = this.tables.get(table);
    if (!counts) this.tables.set(table, (counts = { table, deletes: 0, restores: 0, inserts: 0 }));
    counts[!before ? "deletes" : after === ABSENT ? "inserts" : "restores"]++;
  }
}

/** Resolves to the entries that are of files. */
async function previewRows(log: UndoLog, findings: Findings): Promise<{ visit: string; entry: FileEntry }[]> {
  const tableOf = tablesOf(log);
  const states = new AssumedStates(await log.countRows());
  const files: { visit: string; entry: FileEntry }[] = [];
  const names = new Set<string>();
  for (let pass = 0; pass < states.passes; pass++) {
    states.begin(pass);
    // Each entry is judged while the database counts the rows of the next.
    let judgePrevious: (() => Promise<void>) | undefined;
    for await (const { visit, entry, stamp } of log.newestFirst()) {
      if (entry.kind !== "rows") {
        if (pass === 0) files.push({ visit, entry });
        continue;
      }
      names.add(entry.table);
      const [table, all] = [await tableOf(entry), changesIn(entry, stamp)];
      const [isUntouched] = await Promise.all([table.areUntouched(all), nextTurn().then(judgePrevious)]);
      judgePrevious = () => previewEntry(log, table, all, isUntouched, states, findings);
    }
    await judgePrevious?.();
  }
  for (const name of names) {
    if (!(await hasTriggers(log.target.database, name))) continue;
    findings.stays.add(`Table ${name} has triggers. What they did elsewhere stays, and the undo fires them again.`);
  }
  return files;
}

async function previewEntry(
  log: UndoLog,
  table: RecordedTable,
  all: readonly RowChange[],
  isUntouched: boolean,
  states: AssumedStates,
  findings: Findings,
): Promise<void> {
  const { name } = table.images.table;
  const own = all.filter(({ key }) => states.covers(name, key));
  const changes = isUntouched ? own : own.filter(({ key }) => states.get(name, key) !== SKIPPED);
  const conflicts = await table.conflicts(isUntouched ? [] : changes, undefined, (key) => states.get(name, key));
  for (const { key, before } of changes) states.set(name, key, before ? stateOf(before) : ABSENT);

  // A row that would stay, and refers to one that would go, is judged in its own pass.
  const inserted = table.referrers.length > 0 ? all.filter(({ before }) => !before).map(({ key }) => key) : [];
  for (const key of conflicts.keys()) states.set(name, key, SKIPPED);
  for (const referrer of table.referrers) {
    const { child } = referrer;
    for (const query of referrer.childrenOf(inserted)) {
      await closeAfter(await log.target.database.cursor(query), async (cursor) => {
        for (let rows; (rows = await cursor.fetch(1000)).length > 0;) {
          for (const row of rows) {
            const [key, parent] = [child.keyIn(row), inserted[Number(row.ordinal)] as string];
            const isStaying =
              states.covers(child.table.name, key) && (states.get(child.table.name, key) ?? SKIPPED) === SKIPPED;
            if (!isStaying || conflicts.has(parent) || states.get(name, parent) === SKIPPED) continue;
            conflicts.set(parent, table.conflict(parent, referredToBy(child.name, child.describe(key))));
            if (states.covers(name, parent)) states.set(name, parent, SKIPPED);
          }
        }
      });
    }
  }
  for (const conflict of conflicts.values()) findings.addConflict(conflict);
  for (const change of changes) if (!conflicts.has(change.key)) findings.count(table.images.name, change);
}

async function previewFiles(
  entries: readonly { entry: FileEntry; access: FileAccess }[],
  findings: Findings,
): Promise<void> {
  const assumed = new Map<string, FileContent | undefined>();
  for (const { entry, access } of entries) {
    const verdict = await judge(entry, async (place) =>
      assumed.has(place) ? assumed.get(place) : fileAt(place, access),
    );
    const { action, place } = verdict;
    if (verdict.action === "conflict") findings.addConflict({ place, key: null, reason: verdict.reason });
    else if (action === "gone") findings.stays.add(describeGone(place));
    else if (action === "withdraw" || action === "restore" || action === "return") {
      findings.files.push({ path: place, action });
      assumed.set(place, entry.kind === "output" ? entry.before : action === "return" ? entry.content : undefined);
      if (entry.kind === "move" && !entry.wasThere) assumed.set(entry.to, undefined);
    }
  }
}
