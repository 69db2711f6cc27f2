import { allSteps, planJob } from "../../definition/flow-graph.ts";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import type { Job } from "../../definition/job.ts";
import { stepOf } from "../../definition/partitioned.ts";
import { databasesOf, type Step } from "../../definition/step.ts";
import type { Tasklet } from "../../definition/tasklet.ts";
import { fromStoredParameters, shownParameter, type JobParameters } from "../../domain/job-parameters.ts";
import { JobOperationError } from "../../domain/launch-errors.ts";
import { asPlanned, type PlannedPartition } from "../../domain/partition.ts";
import type { DatabaseRef } from "../../domain/transaction.ts";
import type { Target } from "../../repository/business-databases.ts";
import { ELSEWHERE } from "../../repository/checkpoints/checkpoint.ts";
import { loadParameters } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import { loadPlan } from "../../repository/partitions/partitions.ts";
import { ownerKey } from "../../repository/undo/step-record.ts";
import { UndoLog } from "../../repository/undo/undo-log.ts";
import { checkpointIn, loadVisits, type Member, type Visit } from "../../repository/undo/undone-instances.ts";

/** An instance with its job's definition. */
export interface Defined extends Member {
  readonly definition: Job;
  readonly params: JobParameters;
  readonly steps: ReadonlyMap<string, Step>;
}

/** A visit to a step that commits, or to one of a partitioned step's partitions. */
export interface Work {
  readonly member: Defined;
  readonly visit: Visit;
  readonly step: ChunkStep | Tasklet;
  readonly partition: PlannedPartition | undefined;
  readonly database: DatabaseRef | undefined;
  readonly log: UndoLog;
}

/** A visit to a step of a job, with all its partitions. */
export interface Unit {
  readonly member: Defined;
  readonly visit: Visit;
  readonly works: readonly Work[];
}

/** What an instance and those that belong to it have done, and where that is recorded. */
export interface UndoPlan {
  readonly family: readonly [Defined, ...Defined[]];
  /** The one that began last comes first. */
  readonly units: readonly Unit[];
  readonly logs: readonly UndoLog[];
  /** The job steps that found their work done by another launch, which is no part of this instance. */
  readonly borrowed: readonly Visit[];
}

/** Matches what is stored with the job as it is defined now. It refuses if any of the work could not be found. */
export async function planUndo(store: Store, job: Job, members: readonly [Member, ...Member[]]): Promise<UndoPlan> {
  const visits = await loadVisits(
    store,
    members.map(({ id }) => id),
  );
  const refuse = (why: string): Error =>
    new JobOperationError(`Execution ${members[0].lastId} cannot be undone: ${why}`);
  const family = new Map<number, Defined>();
  const stepAt = ({ instanceId, step: name }: Visit): Step => {
    const member = family.get(instanceId);
    const step = member?.steps.get(name);
    if (step) return step;
    throw refuse(`it ran step "${name}", which job "${member?.job}" no longer has. Put the step back under that name.`);
  };

  for (const member of members) {
    const around = visits.find(({ key }) => key === member.parent);
    const step = around && stepAt(around);
    const sibling = family.get(member.originalId ?? 0) ?? [...family.values()].find((each) => each.job === member.job);
    const definition = step?.type === "job" ? step.job : (sibling?.definition ?? job);
    if (definition.name !== member.job)
      throw refuse(`it ran job "${member.job}", and "${definition.name}" is there now.`);
    const params = await parametersOf(store, member.lastId);
    // The record holds whether or not the job is still undoable.
    const { undoable: _undoable, ...plain } = definition;
    const steps = new Map(allSteps(planJob(plain, params)).map((each) => [each.name, each]));
    family.set(member.id, { ...member, definition, params, steps });
  }

  const owners = members.map(({ id }) => ownerKey(store.id, id));
  const logs = new Map<Target["database"], UndoLog>();
  const logAt = async (ref: DatabaseRef | undefined): Promise<UndoLog> => {
    const database = await store.business.open(ref);
    const log = logs.get(database) ?? new UndoLog((await store.business.target(ref)) ?? store, owners);
    return (logs.set(database, log), log);
  };
  const workOf = async (visit: Visit, step: ChunkStep | Tasklet, partition?: PlannedPartition): Promise<Work> => {
    const member = family.get(visit.instanceId) as Defined;
    const database = databasesOf(step).target;
    const log = await logAt(database);
    const isElsewhere = log.target !== store;
    const isFound = !isElsewhere || visit.seq === 0 || (await checkpointIn(store, log.target, member, visit));
    if (isFound && isElsewhere === visit.kind.endsWith(ELSEWHERE))
      return { member, visit, step, partition, database, log };
    throw refuse(
      `step "${visit.step}" now writes to ${log.target.database.driver.location}, and its work is in another database. ` +
        "Use the databases that it ran with.",
    );
  };

  const byKey = new Map(visits.map((visit) => [visit.key, visit]));
  const partitions = new Map<Visit, Awaited<ReturnType<typeof loadPlan>>>();
  for (const visit of visits) if (visit.kind === "partitioned") partitions.set(visit, await loadPlan(store, visit.key));
  const inPlans = new Set([...partitions.values()].flat().map(({ checkpoint }) => checkpoint?.key));
  const units: Unit[] = [];
  for (const visit of visits) {
    if (inPlans.has(visit.key) || visit.kind === "flow" || visit.kind === "job") continue;
    // A replay has run each partition as a step of its own.
    const { originalId } = family.get(visit.instanceId) as Defined;
    const ofOriginal = [...partitions].flatMap(([plan, all]) => (plan.instanceId === originalId ? all : []));
    const replayed = ofOriginal.find(({ stepName }) => stepName === visit.step);
    const step = stepAt(replayed ? { ...visit, step: replayed.step } : visit);
    const works: Work[] = [];
    if (step.type === "partitioned" && replayed) {
      works.push(await workOf(visit, stepOf(step, replayed), asPlanned(replayed)));
    } else if (step.type === "partitioned" && partitions.has(visit)) {
      for (const each of partitions.get(visit)?.toReversed() ?? []) {
        const own = each.checkpoint && byKey.get(each.checkpoint.key);
        if (own) works.push(await workOf(own, stepOf(step, each), asPlanned(each)));
      }
    } else if ((step.type === "chunk" || step.type === "tasklet") && !partitions.has(visit)) {
      works.push(await workOf(visit, step));
    } else {
      throw refuse(`step "${visit.step}" is now of another kind. Put it back as it was.`);
    }
    units.push({ member: family.get(visit.instanceId) as Defined, visit, works });
  }
  const isBorrowed = ({ kind, phase, key }: Visit): boolean =>
    kind === "job" && phase === "completed" && !members.some(({ parent }) => parent === key);
  return {
    family: [...family.values()] as [Defined, ...Defined[]],
    units,
    logs: [...logs.values()],
    borrowed: visits.filter(isBorrowed),
  };
}

/** A password is not stored, so stars stand for it. A step that needs it to reach its work then fails. */
async function parametersOf(store: Store, executionId: number): Promise<JobParameters> {
  const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
  const lost = stored.filter(({ type }) => type === "redacted");
  return {
    ...fromStoredParameters(stored.filter((each) => !lost.includes(each))),
    ...Object.fromEntries(lost.map((each) => [each.name, shownParameter(each)])),
  };
}

/** A work's checkpoint in the database that it has committed to, or nothing if it has committed nothing. */
export async function committedBy(store: Store, { log, member, visit }: Work): ReturnType<typeof checkpointIn> {
  const checkpoint = log.target === store ? visit : await checkpointIn(store, log.target, member, visit);
  return checkpoint && checkpoint.seq > 0 ? checkpoint : undefined;
}
