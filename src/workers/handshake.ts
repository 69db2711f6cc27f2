import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../database/database.ts";
import type { Job } from "../definition/job.ts";
import { databasesOf, type Step } from "../definition/step.ts";
import type { OpenedInput } from "../domain/inputs.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import { Abort, settlesWithin } from "../engine/abort.ts";
import type { StepRun } from "../engine/step-run.ts";
import { messageOf } from "../errors/errors.ts";
import { outputsOf } from "../item/item-writer.ts";
import {
  eraseMark,
  findBeat,
  placesOf,
  TermsRecord,
  writeMark,
  type DatabaseTerms,
  type FileTerms,
  type Mark,
  type MarkedDatabase,
  type Settings,
  type SourceTerms,
} from "../repository/handshakes.ts";
import type { Store } from "../repository/job-repository.ts";
import { settled } from "../runtime/awaitable.ts";
import type { Stores } from "../stores/file-store.ts";
import { expand, findFile } from "../stores/inputs.ts";
import { identifyDirectory, isSameDirectory, type DirectoryIdentity } from "../stores/local-files.ts";
import { isRemote, shown } from "../stores/paths.ts";
import { isSameDatabase, settingsFlaw, settingsOf, termsOf } from "./same-database.ts";

// Names prove nothing: a copy has the original's id, and one server has many addresses. So the manager keeps writing a
// mark in its repository and its targets, and a worker must find the current one in its own.

/** What a worker must have for one share of the work. */
export interface Terms extends DatabaseTerms {
  /** Those of its files that the manager has too, in the order and spelling of its step. */
  readonly files?: readonly (FileTerms | null)[];
  readonly outputs?: readonly DirectoryIdentity[];
  readonly settings?: Settings;
}

/** One step or partition, as one side has built it. */
export interface Share {
  readonly target: DatabaseRef | undefined;
  /** Paths, globs and databases. */
  readonly inputs: readonly (string | DatabaseRef)[];
  /** The files that it writes. */
  readonly outputs: readonly string[];
  readonly stores: Stores | undefined;
}

/** The share of whoever runs all of `step`. One who only processes its items needs none of its inputs, nor its output. */
export function shareOf({ stores }: Job, step: Step, isWhole = true): Share {
  const { target } = databasesOf(step);
  if (!isWhole) return { target, inputs: [], outputs: [], stores };
  const declared = step.type === "chunk" ? step.reader.inputs : step.type === "tasklet" ? step.options.reads : [];
  const written = step.type === "chunk" ? outputsOf(step.writer) : [];
  return { target, inputs: [declared ?? []].flat(), outputs: written, stores };
}

export function newMark(key?: string): Mark {
  const token = randomBytes(16).toString("hex");
  return { key: key ?? token, token, beat: 0 };
}

const RENEW_EVERY_MS = 1000;
const CLOSE_MS = 2000;
const REFUSAL_LIFE_MS = 30_000;
const NOT_COMPARED = "has yet to be compared with the manager's";

/** The manager's side, for as long as one step has work on workers. */
export class Handshake {
  /** Each message carries it. */
  mark: Mark;
  readonly #run: StepRun;
  readonly #store: Store;
  readonly #shares: ReadonlyMap<number, Share>;
  readonly #record: TermsRecord<Terms>;
  readonly #closed = new Abort();
  /** By the file's version. */
  readonly #digests = new Map<string, string>();
  /** When each refusal was last read. */
  readonly #refusals = new Map<string, number>();
  #statesDigests = false;
  #settings: Settings = {};
  #databases: readonly MarkedDatabase[] = [];
  #placeOf: (target: DatabaseRef | undefined) => number = () => 0;
  #tending: Promise<unknown> | undefined;

  constructor(run: StepRun, shares: ReadonlyMap<number, Share>) {
    // Under the step's own key, so that a restart overwrites what a killed manager has left.
    this.mark = newMark(run.claim.checkpoint.key);
    this.#run = run;
    this.#store = run.job.ownership.store;
    this.#shares = shares;
    this.#record = new TermsRecord(this.#store, this.mark.key);
  }

  /** What workers have lately said in refusing. */
  get refusals(): string[] {
    return [...this.#refusals].flatMap(([why, at]) => (performance.now() - at < REFUSAL_LIFE_MS ? why : []));
  }

  async open(): Promise<void> {
    const targets = [...this.#shares.values()].map(({ target }) => target);
    ({ databases: this.#databases, placeOf: this.#placeOf } = await placesOf(this.#store, targets));
    this.#settings = await settingsOf(this.#run.job.job);
    await this.#state([...this.#shares.keys()]);
    await writeMark(this.#databases, this.mark, this.#run.job.ownership.instanceId);
    this.#tending = Promise.all([this.#repeat(() => this.#renew()), this.#repeat(() => this.#answerRefusals())]);
  }

  async close(): Promise<void> {
    this.#closed.abort(undefined);
    const erase = async (): Promise<void> => {
      await this.#tending;
      // The repository keeps its mark, or a message that is left over would make it look like a copy.
      for (const { database, place } of this.#databases)
        if (place > 0) await eraseMark(this.#store, database, this.mark);
      await this.#record.clear();
    };
    // What is left behind does no harm, so a database that is away is not waited for.
    await settlesWithin(settled(erase()), CLOSE_MS);
  }

  async #repeat(work: () => Promise<void>): Promise<void> {
    const { signal } = this.#closed;
    while (await sleep(RENEW_EVERY_MS, true, { signal }).catch(() => false)) await settled(work());
  }

  /** It leaves behind a copy that is made during the step, and restores a mark that a failover has lost. */
  async #renew(): Promise<void> {
    const next = { ...this.mark, beat: this.mark.beat + 1 };
    await writeMark(this.#databases, next, this.#run.job.ownership.instanceId);
    this.mark = next;
  }

  /** Terms may be gone or out of date, or lack the digests by which a worker can show that its own copy of a file is equal. */
  async #answerRefusals(): Promise<void> {
    const refusals = await this.#record.refusals();
    for (const { why } of refusals) this.#refusals.set(why, performance.now());
    // A digest takes a pass over the file, which workers on the manager's own disk never need.
    const isFirstCopy = !this.#statesDigests && refusals.some(({ why }) => why.includes(NOT_COMPARED));
    this.#statesDigests ||= isFirstCopy;
    // The step's former manager clears the record as it winds up, which after a freeze is later than this one's start.
    const isLost = (await this.#record.size()) < this.#shares.size;
    for (const share of isFirstCopy || isLost ? this.#shares.keys() : refusals.map((each) => each.share)) {
      if (!this.#closed.signal.aborted) await this.#state([share]);
    }
  }

  async #state(numbers: readonly number[]): Promise<void> {
    const terms = new Map<number, Terms>();
    const known = new Map<Database, SourceTerms>();
    for (const number of numbers) {
      const share = this.#shares.get(number);
      if (!share) continue;
      const sources = await sourceTerms(this.#store, share, known);
      const files: (FileTerms | null)[] = [];
      for (const path of await pathsOf(share)) files.push(await this.#fileTerms(path, share));
      const outputs = await Promise.all(share.outputs.map(identifyDirectory));
      terms.set(number, { target: this.#placeOf(share.target), sources, files, outputs, settings: this.#settings });
    }
    await this.#record.put(this.#run.job.ownership.instanceId, terms);
  }

  async #fileTerms(path: string, share: Share): Promise<FileTerms | null> {
    const file = await findFile(path, share);
    if (!file) return null;
    const { place, size, version } = file;
    if (this.#statesDigests && !this.#digests.has(version)) {
      const uses = (await this.#run.inputs.usesOf([place])).get(place);
      this.#digests.set(version, uses?.find((use) => use.version === version)?.digest ?? (await file.digest()));
    }
    return { size, version, digest: this.#digests.get(version) };
  }
}

/** Why this worker's repository is not the one in which `mark` was written, or undefined if it is. */
export async function repositoryFlaw(store: Store, mark: Mark): Promise<string | undefined> {
  if (((await findBeat(store, store.database, 0, mark)) ?? -1) >= mark.beat) return undefined;
  return copyFlaw(store);
}

function copyFlaw(store: Store): string {
  return `${store.location} lacks what the manager has written in its repository, so it is a copy of that`;
}

/** Why this worker may not do a share, or undefined if it meets the terms. Nothing is remembered, so a cause may pass. */
export async function shareFlaw(store: Store, mark: Mark, terms: Terms, share: Share): Promise<string | undefined> {
  try {
    return (
      (await targetFlaw(store, mark, terms, share)) ??
      (await sourceFlaw(store, terms, share)) ??
      (await settingsFlaw(store, terms.settings)) ??
      (await outputFlaw(terms, share)) ??
      (await fileFlaw(terms, share))
    );
  } catch (error) {
    return messageOf(error);
  }
}

async function targetFlaw(
  store: Store,
  mark: Mark,
  { target: place }: Terms,
  share: Share,
): Promise<string | undefined> {
  if (place === undefined) return undefined;
  const target = await store.business.open(share.target);
  if (place === 0 && target === store.database) return undefined;
  const ownBeat = async (): Promise<number> => (await findBeat(store, store.database, 0, mark)) ?? mark.beat;
  // The manager writes its repository last, so the original of a target is level with that, or one beat ahead.
  const [before, beat, after] = [await ownBeat(), (await findBeat(store, target, place, mark)) ?? -1, await ownBeat()];
  if (beat < before)
    return `it would write to ${target.driver.location}, which is not the database that the work was meant for`;
  return beat > after + 1 ? copyFlaw(store) : undefined;
}

/** `known` spares a query for each share that has the same source. */
export async function sourceTerms(
  store: Store,
  share: Share,
  known = new Map<Database, SourceTerms>(),
): Promise<SourceTerms[]> {
  const terms: SourceTerms[] = [];
  for (const database of await sourcesOf(store, share)) {
    const each = known.get(database) ?? (await termsOf(database));
    known.set(database, each);
    terms.push(each);
  }
  return terms;
}

async function sourceFlaw(store: Store, { sources = [] }: Terms, share: Share): Promise<string | undefined> {
  if (sources.length === 0) return undefined;
  for (const [at, database] of (await sourcesOf(store, share)).entries()) {
    const [wanted, { location }] = [sources[at], database.driver];
    if (!wanted || (await isSameDatabase(wanted, database))) continue;
    return `it would read ${location}, which is another database than the manager's ${wanted.location} on ${wanted.host}`;
  }
  return undefined;
}

async function outputFlaw({ outputs = [] }: Terms, share: Share): Promise<string | undefined> {
  for (const [at, path] of share.outputs.entries()) {
    const [own, wanted] = [await identifyDirectory(path), outputs[at]];
    if (!wanted || (await isSameDirectory(own, wanted))) continue;
    return `it would write its file in ${own.place}, which is not the manager's ${wanted.place}`;
  }
  return undefined;
}

/** The digests of this worker's own copies, by their version, since a refused share is offered again and again. */
const ownDigests = new Map<string, string>();
const MAX_OWN_DIGESTS = 10_000;

async function fileFlaw({ files = [] }: Terms, share: Share): Promise<string | undefined> {
  if (files.every((wanted) => !wanted)) return undefined;
  const paths = await pathsOf(share);
  if (paths.length !== files.length) return `it finds ${paths.length} input files, and the manager ${files.length}`;
  for (const [at, path] of paths.entries()) {
    const [wanted, file] = [files[at], await findFile(path, share)];
    if (!wanted || file?.version === wanted.version) continue;
    if (!file) return isRemote(path) ? `it finds no ${shown(path)}` : `it has no file ${path} in ${process.cwd()}`;
    if (file.size === wanted.size && wanted.digest === undefined) return `its ${file.place} ${NOT_COMPARED}`;
    if (!(await hasContent(file, wanted))) return `its ${file.place} differs from the manager's`;
  }
  return undefined;
}

export async function hasContent(file: OpenedInput, { version, size, digest }: FileTerms): Promise<boolean> {
  if (file.version === version || file.size !== size || digest === undefined) return file.version === version;
  if (ownDigests.size >= MAX_OWN_DIGESTS) ownDigests.clear();
  if (!ownDigests.has(file.version)) ownDigests.set(file.version, await file.digest());
  return ownDigests.get(file.version) === digest;
}

function sourcesOf(store: Store, { inputs }: Share): Promise<Database[]> {
  return Promise.all(inputs.filter((each) => typeof each !== "string").map((each) => store.business.open(each)));
}

function pathsOf(share: Share): Promise<string[]> {
  const paths = share.inputs.filter((each) => typeof each === "string");
  return expand(paths, share);
}
