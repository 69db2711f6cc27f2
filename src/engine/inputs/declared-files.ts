import type { Step } from "../../definition/step.ts";
import type { DeclaredFiles, Tasklet } from "../../definition/tasklet.ts";
import { BatchError, InputChangedError } from "../../errors/errors.ts";
import { isAtVersion, isReading, type OpenedInput } from "../../domain/inputs.ts";
import type { StoredUse } from "../../repository/inputs.ts";
import { expand, findFile, listInputs, namesMany } from "../../stores/inputs.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import type { StoreHolder } from "../../stores/store-of.ts";
import type { StepHost } from "../job-run.ts";
import type { StepRun } from "../step-run.ts";
import { completedVisit, findRecorded, withState } from "./repeated-steps.ts";
import { recordOf } from "./step-inputs.ts";

/**
 * Records the files that a tasklet says it reads. Resolves to what must follow its last call: that refuses an input
 * which has changed meanwhile, and records the products.
 */
export async function takeDeclared({ inputs, scope }: StepRun, tasklet: Tasklet): Promise<() => Promise<void>> {
  const { reads, makes } = tasklet.options;
  const rewritten = new Set((await expand(makes, scope)).map(placeOf));
  const sources = new Map<string, OpenedInput>();
  for (const path of await expand(reads, scope, (glob) => listInputs(glob, scope))) {
    // A program may remove or rewrite its input, and a crash may have come after that.
    const file = await findFile(path, scope);
    if (file && !rewritten.has(file.place)) sources.set(path, file);
  }
  const uses = await inputs.usesOf([...sources.values()].map(({ place }) => place));
  for (const [path, file] of sources) {
    const { place, size, version } = file;
    const known = isRemote(path)
      ? uses.get(place)?.find((use) => use.digest && isAtVersion(file, use.version))
      : undefined;
    const digest = known?.digest ?? (await file.digest());
    sources.set(path, { ...file, digest: async () => digest });
    await inputs.finish(place, { size, version, digest });
  }

  return async () => {
    for (const [path, before] of sources) {
      const now = await findFile(path, scope);
      if (!now || now.version === before.version || (await now.digest()) === (await before.digest())) continue;
      throw new InputChangedError(
        `${before.place} changed while step "${tasklet.name}" read it. Run the job again once the file is complete.`,
      );
    }
    const products = await expand(makes, scope);
    await inputs.usesOf(products.map(placeOf));
    for (const path of products) {
      if (await findFile(path, scope)) inputs.replace(placeOf(path), "made");
      else throw notMade(tasklet, placeOf(path));
    }
    // The step may have removed files as well, so the next reader lists them anew.
    for (const glob of await globsOf(makes, scope)) inputs.replace(glob, "moved");
  };
}

/**
 * For a tasklet that completed before it had `makes`: records its products now, where the `earlier` steps have read those
 * places. So an instance that was refused for the tasklet's changes goes on once they are declared.
 */
export async function adoptProducts(job: StepHost, tasklet: Tasklet, earlier: readonly Step[]): Promise<void> {
  const { ownership } = job;
  const { makes } = tasklet.options;
  const visit = await completedVisit(job, tasklet);
  if (visit === undefined) return;
  const record = await recordOf(job);
  const uses = await record.all();
  if (uses.some((use) => use.visit === visit && use.role !== "read" && use.role !== "checked")) return;
  const globs = await globsOf(makes, job.job);
  const places = new Set([...globs, ...(await expand(makes, job.job)).map(placeOf)]);
  const isEarlier = (use: StoredUse): boolean =>
    earlier.some((step) =>
      step.type === "job" ? use.job === step.job.name : use.job === job.job.name && use.step === step.name,
    );
  const replaced = uses.filter((use) => places.has(use.place) && isReading(use) && isEarlier(use));
  if (replaced.length === 0) return;
  const user = { ...record.userOf(job.job.name, tasklet.name), visit };
  const made = [...places].map(
    (place) => ({ ...user, place, role: globs.includes(place) ? "moved" : "made", state: "final" }) as const,
  );
  await ownership.transaction((tx) => record.put(tx, [...withState(replaced, "past"), ...made]));
}

async function globsOf(declared: DeclaredFiles | undefined, holder: StoreHolder): Promise<string[]> {
  const globs: string[] = [];
  for (const path of [declared ?? []].flat()) if (await namesMany(path, holder)) globs.push(placeOf(path));
  return globs;
}

/** Records that a tasklet has removed products of earlier steps, as a clean-up does, so that no restart makes them again. */
export async function noteRemovals({ job, inputs }: StepRun, makers: ReadonlyMap<string, Tasklet>): Promise<void> {
  for (const { step, place } of await (await recordOf(job)).products()) {
    const maker = makers.get(step);
    if (maker && !(await findRecorded(job, [maker], place))) inputs.replace(place, "moved");
  }
}

function notMade({ name }: Tasklet, place: string): BatchError {
  return new BatchError(
    "FILE_UNWRITABLE",
    `Step "${name}" has not made the file ${place}, which its \`makes\` names. For a file that may be missing, give a glob.`,
  );
}
