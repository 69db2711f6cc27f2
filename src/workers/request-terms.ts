import { hostname } from "node:os";
import { allSteps, planJob } from "../definition/flow-graph.ts";
import type { Job } from "../definition/job.ts";
import type { Step } from "../definition/step.ts";
import { fromStoredParameters, type JobParameter, type JobParameters } from "../domain/job-parameters.ts";
import { BatchError, JobDefinitionError } from "../errors/errors.ts";
import { checkpointKey } from "../repository/checkpoints/checkpoint.ts";
import {
  eraseMark,
  findBeat,
  placesOf,
  writeMark,
  type RequestTerms,
  type SourceTerms,
} from "../repository/handshakes.ts";
import type { Store } from "../repository/job-repository.ts";
import type { QueuedLaunch } from "../repository/launches/queued-launches.ts";
import { findFile, withCredentials } from "../stores/inputs.ts";
import { isRemote, shown } from "../stores/paths.ts";
import { hasContent, newMark, shareFlaw, shareOf, sourceTerms, type Share } from "./handshake.ts";
import { isGlobal, isSameDatabase, probe, settingsFlaw, settingsOf, termsOf } from "./same-database.ts";

// The handshake of a queued launch, in which whoever has asked for it stands for the manager.

/** By the step's name. */
function sharesOf(job: Job, parameters: readonly JobParameter[]): Map<string, Share> {
  const params = fromStoredParameters(parameters);
  return new Map(allSteps(planJob(job, params)).flatMap((step) => sharesIn(job, step, params)));
}

/** Partitions, and the steps that a job makes of computed parameters, are not known until it runs: the settings stand for them. */
function sharesIn(job: Job, step: Step, outer: JobParameters): [string, Share][] {
  if (step.type === "partitioned") return step.only ? [[step.name, shareOf(job, step.only)]] : [];
  if (step.type !== "job") return [[step.name, shareOf(job, step)]];
  const { params: given = outer } = step.options;
  if (typeof given === "function" && typeof step.job.steps === "function") return [];
  const params = typeof given === "function" ? {} : given;
  try {
    const shares = allSteps(planJob(step.job, params)).flatMap((inner) => sharesIn(step.job, inner, params));
    return shares.map(([name, share]) => [`${step.name}/${name}`, share]);
  } catch (error) {
    // Its steps need the defaults or the secrets that only its own launch fills in.
    if (error instanceof JobDefinitionError) return [];
    throw error;
  }
}

/** Marks the targets of a launch that is about to be queued, and notes its inputs. */
export async function stateTerms(store: Store, job: Job, parameters: readonly JobParameter[]): Promise<RequestTerms> {
  const [shares, mark] = [sharesOf(job, parameters), newMark()];
  const all = [...shares.values()];
  const targets = all.flatMap(({ target }) => target ?? []);
  const placeOf = await ifReachable(targets, async () => {
    const { databases, placeOf } = await placesOf(store, targets);
    await writeMark(
      databases.filter(({ place }) => place > 0),
      mark,
    );
    return placeOf;
  });
  const steps = await Promise.all(
    [...shares].map(async ([step, share]) => {
      const sources = await ifReachable(share.inputs, () => sourceTerms(store, share));
      return [step, { target: placeOf?.(share.target) || undefined, sources }] as const;
    }),
  );
  // Only a file that a parameter names is part of the request. Any other is whatever is there when the job runs.
  const read = new Set(all.flatMap(({ inputs }) => inputs));
  const paths = parameters.map(({ text }) => text).filter((text) => read.has(text));
  // Like a database, it may be out of reach from here.
  const files = await Promise.all(paths.map((path) => fileTerms(path, job).catch(() => [])));
  const [repository, settings] = [await termsOf(store.database), await settingsOf(job)];
  return { mark, repository, settings, steps: Object.fromEntries(steps), files: files.flat() };
}

async function fileTerms(path: string, job: Job): Promise<RequestTerms["files"]> {
  const file = await findFile(path, job);
  if (!file) return [];
  // A remote file has the same version from every host.
  const digest = isRemote(path) ? undefined : await file.digest();
  return [{ ...file, digest, path: shown(path), host: hostname() }];
}

/** An application may ask for a job whose databases only the workers can reach. It then has no say in which those are. */
async function ifReachable<T>(named: Share["inputs"], work: () => Promise<T>): Promise<T | undefined> {
  try {
    for (const source of new Set(named.map((each) => typeof each !== "string" && each.source))) {
      if (typeof source === "string") await (await probe(source)).close();
    }
    return await work();
  } catch (error) {
    if (error instanceof BatchError) return undefined;
    throw error;
  }
}

/** Why this worker may not run a launch, or undefined if it has what the launch was asked for. */
export async function termsFlaw(store: Store, job: Job, queued: QueuedLaunch): Promise<string | undefined> {
  const { terms, parameters, executionId } = queued;
  if (!terms) return undefined;
  const wayOn = "(if that is meant, enqueue it again with this worker's settings)";
  if (!(await isQueuedHere(store, terms.repository))) {
    return (
      `it was queued in ${terms.repository.location}, and ${store.location} may be a copy of that. If it is, dequeue ` +
      "it here. If it is the same repository, whose server has since restarted or moved, enqueue it again"
    );
  }
  const shares = sharesOf(job, parameters);
  for (const [step, share] of shares) {
    const own = Object.hasOwn(terms.steps, step) ? terms.steps[step] : undefined;
    const flaw = own && (await shareFlaw(store, terms.mark, own, share));
    if (flaw) return `${flaw} ${wayOn}`;
  }
  const setting = await settingsFlaw(store, terms.settings);
  if (setting) return `${setting} ${wayOn}`;
  const paths = [...shares.values()].flatMap(({ inputs }) => inputs.filter((each) => typeof each === "string"));
  // Once the job has begun, it is bound to what it has read, and may have moved or replaced the file.
  for (const wanted of executionId === null ? terms.files : []) {
    const file = await findFile(withCredentials(wanted.path, paths), job);
    const isSameFile = file?.place === wanted.place && wanted.host === hostname();
    if (!file || isSameFile || (await hasContent(file, wanted))) continue;
    return `its ${file.place} differs from the one that was meant, ${wanted.place} on ${wanted.host} ${wayOn}`;
  }
  return undefined;
}

/**
 * A server's identity ends with a restart or a failover. So marks remember which identities and other addresses this
 * worker's address has stood for. A copy has those marks too, but under an address of its own it has no use for them.
 */
async function isQueuedHere(store: Store, wanted: SourceTerms): Promise<boolean> {
  const { database, tables } = store;
  const own = fullAddressOf(database.driver.location, hostname());
  const keys = [wanted.identity, fullAddressOf(wanted.location, wanted.host)].map((each) => checkpointKey(own, each));
  const marks = keys.map((key) => ({ key, token: key, beat: 0 }));
  if (!(await isSameDatabase(wanted, database))) {
    const beats = await Promise.all(marks.map((mark) => findBeat(store, database, 0, mark)));
    return beats.some((beat) => beat !== undefined);
  }
  // Under the launch's own URL, a worker needs no mark.
  if (wanted.location === database.driver.location && URL.canParse(wanted.location)) return true;
  for (const mark of marks) await writeMark([{ place: 0, database, table: tables.mark }], mark);
  return true;
}

function fullAddressOf(location: string, host: string): string {
  return isGlobal(location) ? location : `${location} on ${host}`;
}

export async function eraseTerms(store: Store, job: Job, { terms, parameters }: QueuedLaunch): Promise<void> {
  if (!terms) return;
  for (const [step, { target }] of sharesOf(job, parameters)) {
    if (target && terms.steps[step]?.target) await eraseMark(store, await store.business.open(target), terms.mark);
  }
}
