import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Job } from "../../definition/job.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { textOf } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import {
  loadOriginal,
  originalIdOf,
  outermostExecution,
  stepFinder,
  type Original,
  type RejectingStep,
} from "../../engine/replay/original.ts";
import { parseReject } from "../../engine/replay/replay-reader.ts";
import { readerScope } from "../../engine/work/refusal.ts";
import { BatchError } from "../../errors/errors.ts";
import { checkReplayable } from "../../item/replayable.ts";
import { lastCheckpoint, type Checkpoint } from "../../repository/checkpoints/checkpoint.ts";
import { loadExecutionState } from "../../repository/history/execution-state.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import { stepsWithRejects, type StoredReject } from "../../repository/history/reject-search.ts";
import type { Store } from "../../repository/job-repository.ts";
import { lockInstance } from "../../repository/launches/control.ts";
import {
  amendRecord,
  completedExecution,
  insertRecords,
  insertReplay,
  isFinished,
  replaysOf,
  stepsOfReplay,
  type Replay,
  type ReplayKey,
  type ReplayRecord,
} from "../../repository/replays.ts";
import { loadFamily } from "../../repository/undo/undone-instances.ts";
import { createLog } from "../../secrets/log.ts";
import { hideValues } from "../../secrets/record-content.ts";
import { hideSecrets } from "../../secrets/redact.ts";
import { conceal } from "../../secrets/references.ts";
import { choose, type Candidate, type ReplayRequest } from "./choice.ts";
import { laterStepsCheck, type LaterStepsCheck } from "./later-steps.ts";
import { unmask } from "./masks.ts";

/** The job that a replay of an execution's rejects needs, which is the one that was launched, and its last execution. */
export async function jobToReplay(store: Store, executionId: number): Promise<{ job: string; id: number }> {
  const outermost = await outermostExecution(store, await originalIdOf(store, executionId));
  return { job: (await loadExecutionState(store, outermost)).job, id: outermost };
}

/**
 * Stores which rejects the next replay has, and with what text. An instance has one unfinished replay at most, so
 * whoever asks for the same while it has one is given that one, and no reject is in two at once.
 */
export async function planReplay(
  store: Store,
  job: Job,
  executionId: number,
  request: ReplayRequest,
): Promise<ReplayKey> {
  const { job: name } = await jobToReplay(store, executionId);
  if (name !== job.name)
    throw new JobOperationError(`Execution ${executionId} was run by job "${name}", not by "${job.name}".`);
  const original = await loadOriginal(store, job, await originalIdOf(store, executionId));
  const { instanceId: originalId } = original;
  const [some] = await stepsWithRejects(store, originalId, { step: request.step });
  if (some === undefined) throw await noRejects(store, original, request);
  const planner = new Planner(
    store,
    original,
    await stepFinder(store, original),
    request.alone ? async () => {} : await laterStepsCheck(store, original),
  );
  const candidates = await choose(store, originalId, request, await planner.scopeOf(some));

  return store.database.transaction(async (tx) => {
    await lockInstance(store, tx, originalId);
    await completedExecution(store, tx, originalId);
    const last = (await replaysOf(store, tx, originalId)).at(-1);
    if (last && !isFinished(last)) {
      // The job may have run again since that was planned.
      for (const { name: step } of await stepsOfReplay(store, last, tx)) await planner.check(step);
      if (request.rejects ?? request.from) await planner.amend(tx, last, candidates(tx));
      return { originalId, number: last.number };
    }
    const replay = { originalId, number: (last?.number ?? 0) + 1 };
    insertReplay(store, tx, replay);
    if ((await planner.insert(tx, replay, candidates(tx))) > 0) return replay;
    throw new BatchError("ALREADY_COMPLETE", `None of these rejects of execution ${original.executionId} is open.`);
  });
}

async function noRejects(store: Store, { instanceId, executionId }: Original, { step }: ReplayRequest): Promise<Error> {
  const nested: number[] = [];
  for (const { id, lastId, parent } of await loadFamily(store, instanceId)) {
    if (parent && (await stepsWithRejects(store, id)).length > 0) nested.push(lastId);
  }
  const advice = nested.length > 0 ? ` Its nested jobs have, so replay their executions: ${nested.join(", ")}.` : "";
  return new JobOperationError(`Execution ${executionId} has no rejects${step ? ` in step "${step}"` : ""}.${advice}`);
}

const RECORDS_PER_INSERT = 200;

class Planner {
  readonly #store: Store;
  readonly #original: Original;
  readonly #find: (name: string) => RejectingStep;
  readonly #checkLaterSteps: LaterStepsCheck;
  readonly #readers = new Map<string, { readonly rejecting: RejectingStep; readonly scope: StepScope }>();

  constructor(
    store: Store,
    original: Original,
    find: (name: string) => RejectingStep,
    checkLaterSteps: LaterStepsCheck,
  ) {
    this.#store = store;
    this.#original = original;
    this.#find = find;
    this.#checkLaterSteps = checkLaterSteps;
  }

  async scopeOf(name: string): Promise<StepScope> {
    return (await this.#readerOf(name)).scope;
  }

  /** Resolves to how many rejects it has stored. */
  async insert(tx: DatabaseTransaction, replay: ReplayKey, candidates: AsyncIterable<Candidate>): Promise<number> {
    const counts = new Map<string, number>();
    const records: ReplayRecord[] = [];
    let total = 0;
    for await (const members of unitsAmong(candidates)) {
      const { step } = (members[0] as Candidate).reject;
      if (!counts.has(step)) await this.check(step);
      const unit = (counts.get(step) ?? 0) + 1;
      counts.set(step, unit);
      for (const member of members) {
        records.push({ ...(await this.#textsOf(member)), step, unit });
        if (records.length >= RECORDS_PER_INSERT) await insertRecords(this.#store, tx, replay, records.splice(0));
      }
      total += members.length;
    }
    if (records.length > 0) await insertRecords(this.#store, tx, replay, records);
    return total;
  }

  /**
   * Refuses what an unfinished replay does not have. One that has failed takes new corrections for the records that
   * still wait, since a correction may be what failed it. After a crash it is not known which those are.
   */
  async amend(tx: DatabaseTransaction, replay: Replay, candidates: AsyncIterable<Candidate>): Promise<void> {
    if (replay.instanceId !== null) await lockInstance(this.#store, tx, replay.instanceId);
    const [{ status, exitCode } = replay] = (await replaysOf(this.#store, tx, replay.originalId)).slice(-1);
    for await (const candidate of candidates) {
      const state = candidate.reject.replay;
      if (!candidate.isChosen || state?.state === "resolved") continue;
      const texts = await this.#textsOf(candidate);
      if (state?.number === replay.number && texts.corrected === state.corrected) continue;
      if (state?.state !== "waiting" || status !== "FAILED" || exitCode === CRASHED) {
        const finish = `batchwright replay ${this.#original.executionId}`;
        throw new JobOperationError(
          `Another replay of these rejects is unfinished. Let it end, or resume it with: ${finish}`,
        );
      }
      await tx.query(amendRecord(this.#store, replay, texts));
    }
  }

  /** Refuses a step whose rejects may not be replayed now. */
  async check(name: string): Promise<void> {
    const { rejecting, scope } = await this.#readerOf(name);
    checkReplayable(rejecting.step.writer, name);
    const isOwn = (key: string): boolean => !key.startsWith("batchwright.") && key !== "headerRecord";
    const hasState = [...scope.context.keys(), ...scope.jobContext.keys()].some(isOwn);
    if (hasState && this.#original.job.undoable && typeof rejecting.step.options.undo === "function") {
      throw new JobOperationError(
        `The rejects of step "${name}" cannot be replayed. A replay goes on from the step's contexts, so its \`undo\` function, ` +
          "which is called for both, might take back twice what those hold. Correct the input, and redo the job.",
      );
    }
    await this.#checkLaterSteps(rejecting, scope);
  }

  /** A reject that is given no new text keeps its last correction. */
  async #textsOf({ reject, text: given }: Candidate): Promise<Omit<ReplayRecord, "step" | "unit">> {
    const { id: rejectId, replay, spelling } = reject;
    const { text, hidden } = unmask(reject, given ?? textOf(reject) ?? "");
    if (text === (textOf(reject) ?? ""))
      return { rejectId, corrected: replay?.corrected ?? null, masked: replay?.masked ?? null };
    if (text.includes("\0") || !text.isWellFormed())
      throw new JobOperationError(`The correction of reject ${rejectId} is not plain text.`);
    const corrected = spelling?.json ? conceal(text) : text;
    const shown = hideSecrets(
      hideValues(reject.provenance?.sensitive ? await this.#masked(reject, corrected) : text, hidden),
    );
    return { rejectId, corrected, masked: shown === corrected ? null : shown };
  }

  /** Only the reader knows where the sensitive values stand in a new text. */
  async #masked(reject: StoredReject, corrected: string): Promise<string> {
    const { rejecting, scope } = await this.#readerOf(reject.step);
    const { origin } = await parseReject(
      rejecting.step.reader,
      { ...reject, raw: corrected, replay: undefined },
      scope,
    );
    return origin.sensitive?.masked ?? "***";
  }

  async #readerOf(name: string): Promise<{ rejecting: RejectingStep; scope: StepScope }> {
    const known = this.#readers.get(name);
    if (known) return known;
    const [store, original, rejecting] = [this.#store, this.#original, this.#find(name)];
    const checkpoint = (await lastCheckpoint(store, store.database, original.instanceId, name)) as Checkpoint;
    const execution = await loadExecution(store, original.executionId);
    const scope = await readerScope(store, execution, rejecting, checkpoint, {
      ...original,
      log: createLog(() => {}, {}),
    });
    this.#readers.set(name, { rejecting, scope });
    return { rejecting, scope };
  }
}

/**
 * The open rejects that were chosen, in units. An unreadable record and the groups around it, which may have lost it,
 * are one unit, since none of them is known to be whole until it has been read.
 */
async function* unitsAmong(candidates: AsyncIterable<Candidate>): AsyncGenerator<Candidate[]> {
  const runs = new Map<string, Candidate[]>();
  const isChosen = (unit: readonly Candidate[]): boolean => unit.some((each) => each.isChosen);
  for await (const candidate of candidates) {
    const { step, phase, provenance, replay } = candidate.reject;
    if (replay?.state === "resolved") continue;
    const run = runs.get(step) ?? [];
    const isLinked = phase === "read" && provenance?.grouped;
    if (isLinked && run.at(-1)?.reject.provenance?.place === provenance.place - 1) {
      run.push(candidate);
      continue;
    }
    if (isChosen(run)) yield run;
    runs.set(step, isLinked ? [candidate] : []);
    if (!isLinked && candidate.isChosen) yield [candidate];
  }
  for (const run of runs.values()) if (isChosen(run)) yield run;
}
