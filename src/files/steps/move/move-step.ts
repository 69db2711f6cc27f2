import { sep } from "node:path";
import { repeat, tasklet, type Tasklet, type TaskletOptions } from "../../../definition/tasklet.ts";
import { inputsOf, isConsumed, isProduct, isReading, type InputUse } from "../../../domain/inputs.ts";
import type { StepScope, WriteScope } from "../../../domain/scope.ts";
import { undoRecordOf } from "../../../domain/undo.ts";
import { InputChangedError, JobDefinitionError } from "../../../errors/errors.ts";
import { independent } from "../../../item/replayable.ts";
import { settled } from "../../../runtime/awaitable.ts";
import { digestOfFile, isAsUsed, isMissing, listFiles, namesMany, withCredentials } from "../../../stores/inputs.ts";
import { cannotMove } from "../../../stores/move-errors.ts";
import { beside, nameOf, placeOf, shown } from "../../../stores/paths.ts";
import { usesDisk } from "../../../stores/store-of.ts";
import type { Carrier, Move } from "./carrier.ts";
import { diskCarrier } from "./disk-carrier.ts";
import { storeCarrier } from "./store-carrier.ts";

export interface MoveOptions extends TaskletOptions {
  /** A file, or a glob. Of a glob's files, those are moved that the instance has read or made. */
  readonly from: string;
  /** The file's new path, or a directory if it ends in a slash or is a local one, and always for a glob. Missing directories are made. */
  readonly to: string;
  /** Whether to go on if there is no file `from`. One that a reader has taken as absent is always passed over. */
  readonly allowNoFiles?: boolean | undefined;
}

/** Which files were put in place, in the step's context. It differs from run to run, and a crash test passes over this prefix. */
const PLACED = "batchwright.placed";

/** The files to move again after a staged copy has vanished, and the epoch that found that, which fails. */
const UNDELIVERED = "batchwright.undelivered";

/** The receipt of a single file, or the path and receipt of each file of a glob. */
type Placed<Receipt> = Receipt | [path: string, receipt: Receipt][];

/**
 * Moves a file, also to another file system or store. It appears whole, and never replaces a file with other content. The
 * original goes only after a commit has recorded that the new one is durable, so no kill can lose it. A file that has
 * taken the name of one that the instance read is left where it is.
 */
export function moveStep(name: string, move: MoveOptions): Tasklet {
  const { from, to, allowNoFiles = false, ...options } = { ...move };
  if (!from || !to || typeof from !== "string" || typeof to !== "string") {
    throw new JobDefinitionError(`moveStep("${name}") needs the paths \`from\` and \`to\`.`);
  }
  const route = { from, to, allowNoFiles };
  const run = (scope: WriteScope): Promise<unknown> =>
    usesDisk(from, scope) && usesDisk(to, scope)
      ? moveNext(route, diskCarrier(scope), scope)
      : moveNext(route, storeCarrier(route, scope), scope);
  return { ...tasklet(name, independent(run), options), isRecorded: true, paths: [from, to] };
}

type Route = Pick<MoveOptions, "from" | "to" | "allowNoFiles">;

/** Completes the moves that the last call has committed, and prepares the next. */
async function moveNext<Receipt>(route: Route, carrier: Carrier<Receipt>, scope: StepScope): Promise<unknown> {
  const { from } = route;
  const earlier = scope.context.get<Placed<Receipt>>(PLACED);
  const isGlob = earlier === undefined ? await namesGlob(from, scope) : Array.isArray(earlier);
  const left = new Set(takeUndelivered(scope));
  const unmoved = [...(earlier === undefined ? [] : await carrier.finish(receiptsIn(earlier, from)))];
  for (const [path, why] of unmoved) {
    // With a digest, the record can judge a changed file anew.
    const isKnown = (await usesAt([path], scope))(path).some((use) => use.digest && use.role === "read");
    if (isKnown || why === "not delivered") left.add(shown(path));
    else scope.log.warn(`${shown(path)} is no longer the file that was moved, so it is left where it is.`);
  }
  if (unmoved.some(([, why]) => why === "not delivered")) {
    // This commits before the step fails, so that a restart makes a new copy.
    scope.context.delete(PLACED);
    scope.context.set(UNDELIVERED, { epoch: scope.step.epoch, paths: [...left] });
    return repeat();
  }
  if (!isGlob && earlier !== undefined && left.size === 0) return carrier.end?.();
  const placing = isGlob ? placeMatches(route, left, carrier, scope) : placeOne(route, left, carrier, scope);
  const placed = await placing.catch(async (error: unknown) => {
    await settled(carrier.discard?.());
    throw error;
  });
  if (placed !== undefined) {
    scope.context.set(PLACED, placed);
    return repeat();
  }
  await carrier.end?.();
  return scope.context.delete(PLACED);
}

function takeUndelivered({ context, step }: StepScope): readonly string[] {
  const { epoch, paths = [] } = context.get<{ epoch: number; paths: string[] }>(UNDELIVERED) ?? {};
  if (epoch === step.epoch) {
    throw cannotMove(
      paths.join(", "),
      "a staged copy vanished, and nothing shows that it was delivered, so the original stays. Keep others from removing " +
        "hidden files and open uploads there, and run the job again. If it was delivered after all, first remove the original.",
    );
  }
  if (epoch !== undefined) context.delete(UNDELIVERED);
  return paths;
}

function receiptsIn<Receipt>(placed: Placed<Receipt>, from: string): [path: string, receipt: Receipt][] {
  return Array.isArray(placed)
    ? placed.map(([path, receipt]) => [withCredentials(path, [from]), receipt])
    : [[from, placed]];
}

/** A name that a step has read as a file is no glob, even now that the file is gone. */
async function namesGlob(from: string, scope: StepScope): Promise<boolean> {
  if (!(await namesMany(from, scope))) return false;
  return (await usesAt([from], scope))(from).every(({ files, role }) => files || role === "moved");
}

function inDirectory(directory: string, name: string): string {
  return beside(directory.replace(/\/?$/, "/"), name);
}

async function placeOne<Receipt>(
  { from, to, allowNoFiles }: Route,
  left: ReadonlySet<string>,
  carrier: Carrier<Receipt>,
  scope: StepScope,
): Promise<Receipt | undefined> {
  const isDirectory = to.endsWith("/") || to.endsWith(sep) || (await carrier.isDirectory(to));
  const target = isDirectory ? inDirectory(to, nameOf(from)) : to;
  const usesOf = await usesAt([from], scope);
  const move = await carrier.find(from, target);
  if (move) {
    if (!(await isOwn(move, usesOf(from), scope))) return undefined;
    return (await placeAll([move], target, usesOf, carrier, scope))[0];
  }
  if (allowNoFiles || left.size > 0 || usesOf(from).some(({ files }) => files?.length === 0)) return undefined;
  if (await isMissing(target, scope))
    throw cannotMove(from, "there is no such file. If that may be, set `allowNoFiles: true`.");
  scope.log.warn(`${shown(from)} is not there and ${shown(target)} is, so it is taken to have been moved.`);
  return undefined;
}

async function placeMatches<Receipt>(
  { from: glob, to: directory }: Route,
  left: ReadonlySet<string>,
  carrier: Carrier<Receipt>,
  scope: StepScope,
): Promise<Placed<Receipt> | undefined> {
  const found = await listFiles(glob, scope);
  const usesOf = await usesAt(found, scope);
  const moves = new Map<string, Move<Receipt>>();
  for (const from of found) {
    const [to, uses] = [inDirectory(directory, nameOf(from)), usesOf(from)];
    const isUsed = left.has(shown(from)) || uses.some((use) => isReading(use) || isProduct(use));
    if (!isUsed || placeOf(to) === placeOf(from)) continue;
    const move = await carrier.find(from, to);
    if (!move || !(await isOwn(move, uses, scope))) continue;
    const other = moves.get(to);
    if (other) throw cannotMove(from, `${shown(other.from)} would become ${shown(to)} too. Give each folder a move.`);
    if (moves.set(to, move).size === carrier.filesPerCommit) break;
  }
  if (found.length > 0 && scope.context.get(PLACED) === undefined && found.every((from) => usesOf(from).length === 0)) {
    scope.log.warn(
      `No step has read any file of ${shown(glob)}, so none is moved. If a tasklet or command does, name them in its \`reads\`.`,
    );
  }
  if (moves.size === 0) return undefined;
  const all = [...moves.values()];
  const receipts = await placeAll(all, inDirectory(directory, "*"), usesOf, carrier, scope);
  return all.map(({ from }, at) => [shown(from), receipts[at] as Receipt]);
}

type UsesOf = (path: string) => readonly InputUse[];

async function usesAt(paths: readonly string[], scope: StepScope): Promise<UsesOf> {
  const uses = await inputsOf(scope)?.usesOf(paths.map(placeOf));
  return (path) => uses?.get(placeOf(path)) ?? [];
}

/** Whether the file is the one that the instance's steps had, if they had any. If it is not, this warns, or throws if it may be no new delivery. */
async function isOwn(move: Move<unknown>, uses: readonly InputUse[], scope: StepScope): Promise<boolean> {
  const { file, changedAt, unlink } = move;
  const from = shown(move.from);
  const consumed = uses.filter(isConsumed);
  if (consumed.length === 0 && uses.some(isProduct)) return true;
  // Those that are past tell the next delivery from a file that an earlier move has taken.
  const readings =
    [consumed, uses.filter(isReading), uses.filter(({ version }) => version)].find(([first]) => first) ?? [];
  if (!file || !readings[0]) return true;
  const differing: InputUse[] = [];
  for (const use of readings) {
    // The link of an earlier attempt has changed the version, which is all that is known of a file read in part.
    if (!(unlink && use.digest === undefined) && !(await isAsUsed(file, use))) differing.push(use);
  }
  if (!differing[0] || (consumed.length === 0 && differing.length < readings.length)) return true;
  // The sender has written into the file while it had both names.
  await unlink?.();
  const { step, role, size = 0, digest, hasRecords } = differing.find((use) => use.role === "read") ?? differing[0];
  if (role === "read" && hasRecords && file.size > size && (await digestOfFile(move.from, scope, size)) === digest) {
    throw new InputChangedError(
      `${from} has grown from ${size} to ${file.size} bytes since step "${step}" read it. Moving it would lose the rest, ` +
        "and loading it anew would repeat the start. Put the rest in a file for another instance, see whether the " +
        `last record that was read was whole, cut this file back to ${size} bytes, and run the job again.`,
    );
  }
  const suspect = consumed.length > 0 && changedAt !== undefined && inputsOf(scope)?.taskletAt(changedAt);
  if (suspect) {
    throw new InputChangedError(
      `${from} has changed since step "${step}" read it, and step "${suspect}" was running then. If that step rewrites ` +
        "it, name the file in its `makes` and run the job again. If this is a new delivery, run the job again as it " +
        "is, and the file is left for another instance.",
    );
  }
  scope.log.warn(
    `${from} is not the file that step "${step}" had, so it is left for another instance. ` +
      "If a tasklet or command of this job rewrites the file, name it in that step's `makes`.",
  );
  return false;
}

/** Prepares the moves, and records them with the same commit as their receipts. */
async function placeAll<Receipt>(
  moves: readonly Move<Receipt>[],
  output: string,
  usesOf: UsesOf,
  carrier: Carrier<Receipt>,
  scope: StepScope,
): Promise<Receipt[]> {
  const record = undoRecordOf(scope);
  if (record) {
    const { recordMove } = await import("../../undo/file-records.ts");
    for (const { from, to } of moves) await recordMove(record, from, to, scope);
  }
  const receipts = await carrier.place(moves, output);
  const inputs = inputsOf(scope);
  for (const { from, to } of moves) {
    // The file of a step that has failed may be put back, and is then still held to its check.
    if (!usesOf(from).some(({ role, state }) => role === "read" && state === "open"))
      inputs?.replace(placeOf(from), "moved");
    inputs?.replace(placeOf(to), "made");
  }
  return receipts;
}
