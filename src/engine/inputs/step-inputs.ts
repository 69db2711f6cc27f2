import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import {
  isAtVersion,
  isConsumed,
  isProduct,
  isReading,
  type InputContent,
  type Inputs,
  type InputUse,
  type OpenedInput,
} from "../../domain/inputs.ts";
import { InputChangedError } from "../../errors/errors.ts";
import { checkpointKey } from "../../repository/checkpoints/checkpoint.ts";
import type { StepClaim } from "../../repository/checkpoints/step-claim.ts";
import { InputRecord, type InputUser, type StoredUse } from "../../repository/inputs.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import type { Log } from "../../secrets/log.ts";
import type { StepHost } from "../job-run.ts";
import { InputWatch } from "./input-watch.ts";
import { checkUnpacked, INBOX_STEP, type ContentClaim } from "./unpacked-content.ts";

/** A use that is not stored yet. */
interface Pending extends Omit<InputUse, "state" | "step"> {
  /** Whether it ends the other steps' uses of its place. */
  readonly supersedes: boolean;
}

/** Stores uses in a transaction of the repository. */
type Write = (tx: DatabaseTransaction) => void;

export function recordOf({ ownership: { store, instanceId }, outermost }: StepHost): Awaitable<InputRecord> {
  return outermost ? new InputRecord(store, outermost.instanceId) : InputRecord.around(store, instanceId);
}

/** Holds one step execution to what the instance's other steps have read, and adds its own uses to the record. */
export class StepInputs implements Inputs {
  /** What it means that this step takes a file's content. */
  role: "read" | "checked" = "read";
  readonly watched = new InputWatch();
  readonly #job: StepHost;
  readonly #name: string;
  readonly #log: () => Log;
  readonly #visit: string;
  /** As they were stored when this step first asked. */
  readonly #known = new Map<string, StoredUse[]>();
  readonly #pending = new Map<string, Pending>();
  readonly #claims = new Set<ContentClaim>();
  #record: Awaitable<InputRecord> | undefined;
  /** How often a flush has been asked for, and how many of those a commit has answered. */
  #flushes = 0;
  #flushed = 0;
  /** Whether the record may hold uses of this visit, and whether they are left from an attempt that committed nothing. */
  #mayHaveUses: boolean;
  #startsAfresh: boolean;

  constructor(job: StepHost, { name, checkpoint }: StepClaim, log: () => Log) {
    const { store, instanceId } = job.ownership;
    this.#job = job;
    this.#name = name;
    this.#log = log;
    this.#visit = checkpointKey(store.id, instanceId, job.part?.step ?? name, checkpoint.visit);
    this.#mayHaveUses = checkpoint.epoch > 1;
    this.#startsAfresh = this.#mayHaveUses && checkpoint.seq === 0;
  }

  async usesOf(places: readonly string[]): Promise<ReadonlyMap<string, readonly StoredUse[]>> {
    const found = new Map(places.filter((place) => !this.#known.has(place)).map((place) => [place, [] as StoredUse[]]));
    if (found.size === 0) return this.#known;
    for (const use of await (await this.#openRecord()).at([...found.keys()])) found.get(use.place)?.push(use);
    for (const [place, uses] of found) this.#known.set(place, uses);
    return this.#known;
  }

  async list(glob: string, found: readonly string[]): Promise<ReadonlySet<string>> {
    const { others, supersedes } = await this.#othersAt(glob);
    // An unfinished reader goes on with the list that it began with, so that binds too.
    const earlier = others.find(isConsumed) ?? others.find((use) => use.role === "read" || use.state !== "open");
    const uses = await this.usesOf([...found, ...(earlier?.files ?? [])]);
    const isMoved = (place: string): boolean =>
      uses.get(place)?.some(({ role, state }) => role === "moved" && state !== "past") ?? false;
    const isSpent = !!earlier?.files?.length && earlier.files.every(isMoved);
    const listed = new Set((!isSpent && earlier?.files) || found);
    const own = new Set(found.filter((place) => listed.has(place) || uses.get(place)?.some(isProduct)));
    for (const place of listed) {
      const reader = own.has(place) ? undefined : uses.get(place)?.find(isConsumed);
      if (reader) throw changedSince(reader, "is gone", this.#job);
    }
    const late = found.filter((place) => !own.has(place));
    if (late.length > 0) {
      const what = late.length > 1 ? `${late[0]} and ${late.length - 1} more` : late[0];
      this.#log().warn(
        `Left for another instance, since step "${earlier?.step}" had listed the files before: ${what}. ` +
          "If a tasklet or command of this job adds files, name the glob in that step's `makes`.",
      );
    }
    this.#note({ place: glob, role: this.role, files: [...own], supersedes: supersedes || isSpent });
    this.flush();
    return own;
  }

  async isBound(place: string): Promise<boolean> {
    return (await this.#bindingAt(place)).length > 0;
  }

  async verify(file: OpenedInput): Promise<void> {
    const binding = await this.#bindingAt(file.place);
    if (binding.length === 0) return;
    const digest = binding.find(({ version }) => isAtVersion(file, version))?.digest ?? (await file.digest());
    const differing = binding.filter((other) => other.digest !== digest);
    if (differing[0]) throw changedSince(differing.find(isConsumed) ?? differing[0], "has changed", this.#job);
  }

  async open(file: OpenedInput): Promise<void> {
    await this.verify(file);
    await this.#noteReading({ place: file.place, size: file.size, version: file.version });
  }

  async unpack(place: string, digest: () => Promise<string>): Promise<void> {
    const delivery = (await this.#othersAt(place)).others.find(({ step }) => step === INBOX_STEP);
    const claim = delivery && (await checkUnpacked(this.#job.ownership.store, delivery, await digest()));
    if (!claim) return;
    this.#claims.add(claim);
    this.#flushes++;
  }

  async finish(place: string, content: InputContent, hasRecords = true): Promise<void> {
    // The digest is in hand, so no equal version is taken on trust.
    await this.verify({ place, size: content.size, version: "", digest: async () => content.digest });
    await this.#noteReading({ place, ...content, hasRecords });
  }

  replace(place: string, role: "made" | "moved"): void {
    // What is made a second time stands for the first, so the steps that had that are still held to it.
    const isRemade = this.#known.get(place)?.some((use) => use.role === "made" && this.#isKept(use));
    this.#note({ place, role, supersedes: !isRemade });
    this.flush();
  }

  taskletAt(time: number): string | undefined {
    return this.#job.outermost?.tasklets.runningAt(time, this.#name);
  }

  flush(): void {
    if (this.#pending.size > 0) this.#flushes++;
  }

  watch(verify: () => Awaitable<void>): () => void {
    return this.watched.add(verify);
  }

  /** Whether a commit has anything to store. */
  isDue(seals = false): boolean {
    return seals ? this.#mayHaveUses : this.#flushes > this.#flushed;
  }

  /**
   * Stores what is recorded with the commit of `tx`, and resolves to what must be called after that commit.
   *
   * If `tx` is in a business database, the record goes first. A use may then be final though its step is not sealed,
   * until the step's end corrects that. The reverse could lose a file, and so could a move that is recorded too soon.
   */
  async storeWith(tx: DatabaseTransaction, database: StepClaim["database"], seals = false): Promise<() => void> {
    const { ownership } = this.#job;
    const [isAhead, flushes] = [database !== ownership.store.database, this.#flushes];
    const pending = [...this.#pending.values()].filter(({ role }) => !isAhead || role !== "moved");
    const claims = [...this.#claims];
    const writeUses = await this.#writeOf(pending, seals);
    const write = async (into: DatabaseTransaction): Promise<void> => {
      for (const claim of claims) await claim(into);
      writeUses(into);
    };
    await (isAhead ? ownership.transaction(write) : write(tx));
    return () => {
      for (const claim of claims) this.#claims.delete(claim);
      for (const use of pending) if (this.#pending.get(use.place) === use) this.#pending.delete(use.place);
      [this.#flushed, this.#startsAfresh] = [flushes, false];
    };
  }

  /** What is to be stored with the step's end. A file that it made or moved counts only with a commit. */
  async atEnd({ phase, seq }: StepClaim["checkpoint"]): Promise<Write | undefined> {
    if (!this.#mayHaveUses) return undefined;
    const isSealed = phase !== "working";
    const pending = [...this.#pending.values()].filter(({ role }) => isSealed || role === this.role);
    return this.#writeOf(seq > 0 ? pending : pending.map((use) => ({ ...use, hasRecords: false })), isSealed);
  }

  async #writeOf(pending: readonly Pending[], isSealed: boolean): Promise<Write> {
    const record = await this.#openRecord();
    const [user, state] = [this.#userIn(record), isSealed ? "final" : "open"] as const;
    const superseded = pending.filter(({ supersedes }) => supersedes).map(({ place }) => place);
    const uses = pending.map((use) => ({ ...use, ...user, state }));
    return (tx) => {
      if (this.#startsAfresh) record.forget(tx, user);
      record.supersede(tx, user, superseded);
      record.mark(tx, user, state);
      record.put(tx, uses);
    };
  }

  async #noteReading(use: Omit<Pending, "role" | "supersedes">): Promise<void> {
    const { others, supersedes } = await this.#othersAt(use.place);
    if (!others.some((other) => this.#isKept(other))) this.#note({ ...use, role: this.role, supersedes });
  }

  /**
   * The other steps' readings of a place. A step that a loop has brought back to a place takes whatever is there now,
   * and that supersedes them.
   */
  async #othersAt(place: string): Promise<{ others: StoredUse[]; supersedes: boolean }> {
    const readings = (await this.usesOf([place])).get(place)?.filter(isReading) ?? [];
    const { user, job, step, visit } = this.#userIn(await this.#openRecord());
    const supersedes = readings.some(
      (use) => use.job === job && use.step === step && use.visit !== visit && use.state !== "kept",
    );
    const isOther = (use: StoredUse): boolean => use.user !== user || use.state === "kept";
    return { others: supersedes ? [] : readings.filter(isOther), supersedes };
  }

  async #bindingAt(place: string): Promise<StoredUse[]> {
    return (await this.#othersAt(place)).others.filter(({ state, digest }) => state !== "open" && digest !== undefined);
  }

  #isKept({ state, job, step }: StoredUse): boolean {
    return state === "kept" && job === this.#job.job.name && step === (this.#job.part?.step ?? this.#name);
  }

  #note(use: Pending): void {
    this.#pending.set(use.place, use);
    this.#mayHaveUses = true;
  }

  #openRecord(): Awaitable<InputRecord> {
    return (this.#record ??= recordOf(this.#job));
  }

  #userIn(record: InputRecord): InputUser {
    const { job, part } = this.#job;
    return { ...record.userOf(job.name, this.#name), visit: this.#visit, step: part?.step ?? this.#name };
  }
}

function changedSince(use: StoredUse, how: string, { job }: StepHost): InputChangedError {
  const again =
    use.job === job.name
      ? "Run the job again once the file is complete, and that step runs again first."
      : `Run the job again once the file is complete. If job "${use.job}" has completed, give its jobStep \`allowStartIfComplete\` first.`;
  const wayOn = isConsumed(use)
    ? "Put back the file that was read and run the job again, and give any new file to another instance."
    : `${again} Or put back the file that it had.`;
  return new InputChangedError(
    `${use.place} ${how} since step "${use.step}" ${use.role} it. ${wayOn} ` +
      "If a tasklet or command of this job rewrites the file, name it in that step's `makes`, and run the job again.",
  );
}

/**
 * Asked at the job's end, for the uses that could not bind when another step opened the file: those of a step that ran
 * beside it, and those of one that had failed, and might yet have gone on with the mended file.
 */
export async function checkAgreement(job: StepHost): Promise<void> {
  const record = await recordOf(job);
  const suspects = new Map(
    [...(await record.disagreement()), ...(await record.unfinished())].map((use) => [use.place, use]),
  );
  for (const other of await record.at([...suspects.keys()])) {
    const one = suspects.get(other.place);
    if (!one || !isConsumed(other) || (one.digest ? one.digest === other.digest : one.version === other.version))
      continue;
    throw new InputChangedError(
      `Steps "${one.step}" and "${other.step}" have read two versions of ${other.place}, and both have committed. ` +
        "Undo what was written, and run the job anew with a different identifying parameter.",
    );
  }
}
