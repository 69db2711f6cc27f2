import { hash } from "node:crypto";
import type { StepScope } from "../../domain/scope.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import { writesIdempotently } from "../../item/idempotent.ts";
import { stoppingOf } from "../../item/rate-limit.ts";
import { notesOf } from "../../item/reader-notes.ts";
import { adopts } from "../../item/resume-checks.ts";
import { repositoryOf } from "../../repository/history/reject-reader.ts";
import { storeOf, type Store } from "../../repository/job-repository.ts";
import { repositoryTime } from "../../repository/rows.ts";
import {
  loadMark,
  mayHaveCommitted,
  nextOrdinal,
  offerWindow,
  otherReader,
  windowOf,
  windowsAfter,
  type StoredWindow,
} from "../../repository/watermarks.ts";
import { pause } from "../../runtime/awaitable.ts";
import { decode, encode } from "../../values/codec.ts";
import { describeOpen, findHorizon, type Horizon, type Sighting } from "./horizon.ts";
import type { Bound, MarkedColumn, Window } from "./marked-column.ts";
import type { Watermark } from "./watermark.ts";

/** A window as it is stored. */
interface Bounds extends Window {
  /** A digest of the reader's filter and database. */
  readonly rows: string;
  /** How many rows lay between this value and `to`. More must not appear there. */
  readonly behind: { readonly above: Bound | undefined; readonly count: number };
  readonly pending: Sighting | undefined;
  readonly numbering: string | null;
  /** Where the column's sequence stood. */
  readonly drawn: bigint | undefined;
}

export interface WindowRequest {
  readonly marked: MarkedColumn;
  readonly since: Watermark;
  /** As the job names it. */
  readonly table: string;
  readonly rows: string;
  /** Whether the reader has a position, whose own binding has then checked its filter and database. */
  readonly isResumed: boolean;
  readonly scope: StepScope;
  /** May refuse a window before it is stored, and so before any partition has written a row of it. */
  readonly check: (window: Window) => Promise<void>;
}

const LOOK_EVERY_MS = 250;

/** The instance's window. Whichever of its partitions and executions comes first chooses it, and all others read the same. */
export async function instanceWindow(request: WindowRequest): Promise<Window> {
  const { marked, since, table, scope } = request;
  const store = storeOf(repositoryOf(scope));
  const { job, instanceId, executionId, parent: step = scope.step.name } = scope.step;
  const [name, column] = [since.name ?? step, marked.column.name];
  const key = hash("sha256", JSON.stringify([job, name, table, column]), "hex").slice(0, 32);
  for (let waitsFor: number | undefined; ;) {
    // This is read first, so that a window which anybody chooses after it keeps ours from being stored.
    const ordinal = await nextOrdinal(store, key);
    const own = await windowOf(store, key, instanceId);
    if (own) {
      const isOld = own.executionId !== executionId;
      const later = isOld ? (await windowsAfter(store, key, own.ordinal, instanceId)).find(hasRows) : undefined;
      // A restart chooses again if its rows have gone to another instance, or if it had none, which `failIfEmpty` needs.
      const isRenewed = isOld && hasNotBegun(request) && (later !== undefined || !hasRows(own));
      if (!isRenewed && later && hasRows(own)) refuseOvertaken(later, request);
      if (!isRenewed) return ownBounds(own, step, request);
    }
    const other = await otherReader(store, key, instanceId);
    if (other !== undefined) {
      if (other !== waitsFor)
        scope.log.info(`The step waits for execution ${other}, which reads from the same watermark.`);
      waitsFor = other;
      await pause(LOOK_EVERY_MS, stoppingOf(scope));
      continue;
    }
    const mark = await loadMark(store, key);
    await refuseWritten(store, await windowsAfter(store, key, mark?.ordinal ?? 0, instanceId), request);
    const bounds = await boundsAfter(mark && (decode(mark.bounds) as Bounds), request);
    await request.check(bounds);
    const [value, heldBy] = [shown(bounds.to), bounds.pending ? describeOpen(bounds.pending) : null];
    const place = { key, ordinal, job, name, step, table, column, instanceId, executionId };
    await offerWindow(store, { ...place, value, heldBy, time: await repositoryTime(store), bounds: encode(bounds) });
  }
}

function hasRows({ bounds }: StoredWindow): boolean {
  const { from, to } = decode(bounds) as Bounds;
  return encode(from) !== encode(to);
}

/** Other partitions, and other readers of a sequence, may have committed although this reader has no position. */
function hasNotBegun({ scope, isResumed }: WindowRequest): boolean {
  return !isResumed && !scope.step.partition && !notesOf(scope);
}

function refuseOvertaken(later: StoredWindow, { scope, table }: WindowRequest): void {
  if (writesIdempotently(scope)) return;
  refuse(
    scope,
    `Execution ${later.executionId} has since been given this instance's rows of ${table}, so they would be written twice.`,
    "Abandon this instance",
  );
}

/** `beyond` are the windows after the mark: of instances that have failed, or that an undo has taken the mark back past. */
async function refuseWritten(
  store: Store,
  beyond: readonly StoredWindow[],
  { scope, table }: WindowRequest,
): Promise<void> {
  if (writesIdempotently(scope)) return;
  for (const window of beyond.filter(hasRows)) {
    if (!(await mayHaveCommitted(store, window))) continue;
    refuse(
      scope,
      `The instance of execution ${window.executionId} may have written rows of ${table} that lie beyond the watermark, so they would be written twice.`,
      'Restart or undo that instance first, or use a writer that is idempotent, as tableWriter is with mode: "upsert"',
    );
  }
}

function ownBounds(own: StoredWindow, step: string, request: WindowRequest): Window {
  const { scope, isResumed, rows, since } = request;
  const bounds = decode(own.bounds) as Bounds;
  if (own.step !== step) {
    throw new JobDefinitionError(
      `Steps "${own.step}" and "${step}" both have watermark "${own.name}". Give each its own name.`,
    );
  }
  if (!isResumed && since.name === undefined && bounds.rows !== rows) refuseOtherRows(request);
  const { from, to } = bounds;
  scope.log.debug(`The step reads ${own.table} by "${own.column}".`, { after: shown(from), upTo: shown(to) });
  if (own.heldBy)
    scope.log.warn(`Newer rows of ${own.table} are left to the next instance. Still open: ${own.heldBy}.`);
  return bounds;
}

async function boundsAfter(last: Bounds | undefined, request: WindowRequest): Promise<Bounds> {
  const { marked, since, rows, scope } = request;
  const from = last?.to;
  if (last && since.name === undefined && last.rows !== rows) refuseOtherRows(request);
  const countUpTo = async (above: Bound | undefined, to: Bound | undefined): Promise<Bounds["behind"]> => ({
    above,
    count: await marked.count(marked.within({ from: above, to })),
  });
  const behind = await countUpTo(last?.behind.above, from);
  if (last && behind.count > last.behind.count) refuseRowsBehind(behind.count - last.behind.count, request);
  // A dry run moves no mark, so it need not wait for anybody.
  const { value, pending }: Horizon = scope.dryRun
    ? { value: await marked.highest(marked.after(from)) }
    : await findHorizon(marked, from, {
        earlier: last?.pending,
        wait: since.wait,
        signal: stoppingOf(scope),
      });
  const [numbering, drawn] = [await marked.numbering(), await marked.lastDrawn()];
  if (from && (last.numbering !== numbering || hasFallenBehind(from, last.drawn, drawn))) refuseRenumbered(request);
  if (value === undefined) return { from, to: from, rows, behind, pending, numbering, drawn };
  const to = await marked.boundAt(value);
  return { from, to, rows, behind: await countUpTo(from, to), pending, numbering, drawn };
}

/** A sequence may always have been behind the mark, in a table whose rows are copied with their ids. */
function hasFallenBehind(mark: Bound, before: bigint | undefined, now: bigint | undefined): boolean {
  return before !== undefined && now !== undefined && now < before && now < Number(mark.value);
}

function shown(bound: Bound | undefined): string | null {
  return bound ? String(bound.value) : null;
}

function refuseOtherRows({ table, scope }: WindowRequest): void {
  refuse(
    scope,
    `The watermark of ${table} was set under another filter or in another database, and says nothing about these rows.`,
    "Give each set of rows its own mark, as in watermark(column, { name: tenant }), or give one name to those that share a mark",
  );
}

function refuseRenumbered({ table, marked, scope }: WindowRequest): void {
  refuse(
    scope,
    `${table} or its sequence has been truncated, altered, set back or restored, so "${marked.column.name}" may have started again behind the watermark.`,
    "If it has, give the watermark a new name to read all rows",
  );
}

function refuseRowsBehind(count: number, { table, marked, scope }: WindowRequest): void {
  refuse(
    scope,
    `Rows of ${table} have appeared behind its watermark (${count}), so "${marked.column.name}" is not set by the database as they are written.`,
    "Have the database set it, and give the watermark a new name to read all rows again",
  );
}

function refuse(scope: StepScope, problem: string, remedy: string): void {
  if (adopts(scope)) return scope.log.warn(`${problem} The step goes on, as it was told to.`);
  throw new BatchError(
    "WATERMARK_UNSAFE",
    `${problem} ${remedy}. To go on from the mark regardless, launch with --on-mismatch adopt.`,
  );
}
