import { JobOperationError } from "../../domain/launch-errors.ts";
import { textOf, type Reject } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import { eachReject, type StoredReject } from "../../repository/history/reject-search.ts";
import type { Queryable, Store } from "../../repository/job-repository.ts";
import { stepsOfPartitions } from "../../repository/partitions/partitions.ts";
import { replaysOf } from "../../repository/replays.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { CorrectedFile, misfit, sizeOf } from "./corrected-file.ts";
import { Lookalikes } from "./lookalikes.ts";
import { survey } from "./reject-export.ts";

/** Which of an instance's rejects to replay. By default, all that are open, as they are. */
export interface ReplayRequest {
  /** Only those of this step. */
  readonly step?: string | undefined;
  /** Only those from this source. */
  readonly source?: string | undefined;
  /** Only these, each as it is or with its corrected `text`. A `***` that is left in that keeps the value which it masks. */
  readonly rejects?: readonly { readonly id: number; readonly text?: string | undefined }[] | undefined;
  /** A corrected export of the rejects. */
  readonly from?: string | undefined;
  /** Replays although later steps or runs have gone on without these records. They do not run again. */
  readonly alone?: boolean | undefined;
}

export interface Candidate {
  readonly reject: StoredReject;
  /** One that is not chosen may still belong to a group that is. */
  readonly isChosen: boolean;
  /** What a person has given as its text. */
  readonly text?: string | undefined;
}

/** Goes through the rejects that a request concerns, in their order. It can be called again, as a transaction may be. */
export type Choice = (source: Queryable) => AsyncGenerator<Candidate>;

export async function choose(
  store: Store,
  instanceId: number,
  request: ReplayRequest,
  scope: StepScope,
): Promise<Choice> {
  const { step, from, rejects } = request;
  const texts = rejects && new Map(rejects.map(({ id, text }) => [id, text]));
  const isChosen = ({ id, source }: Reject): boolean =>
    (texts?.has(id) ?? true) && (request.source ?? source) === source;
  const all: FileRequest["all"] = (source, ids = texts && [...texts.keys()]) =>
    eachReject(store, source, instanceId, { step, ids });
  if (from !== undefined && rejects)
    throw new JobOperationError("A replay takes its corrections from a file or from a list, not both.");
  if (from !== undefined) return fromFile(store, instanceId, { path: from, all, isChosen }, scope);

  return async function* (source) {
    const unseen = new Set(texts?.keys());
    for await (const reject of all(source)) {
      unseen.delete(reject.id);
      yield { reject, isChosen: isChosen(reject), text: texts?.get(reject.id) };
    }
    if (unseen.size > 0) throw new JobOperationError(`Instance ${instanceId} has no reject ${[...unseen].join(", ")}.`);
  };
}

interface FileRequest {
  readonly path: string;
  readonly all: (source: Queryable, ids?: readonly number[]) => AsyncGenerator<StoredReject>;
  readonly isChosen: (reject: Reject) => boolean;
}

/**
 * An export has the rejects that were not resolved when it was made. Each replay leaves fewer, so its size tells which
 * those were, and the same file can be corrected further and given again.
 */
async function fromFile(
  store: Store,
  instanceId: number,
  { path, all, isChosen }: FileRequest,
  scope: StepScope,
): Promise<Choice> {
  const shared = await stepsOfPartitions(store, instanceId);
  const sizes: string[] = [];
  for (let next = (await replaysOf(store, store.database, instanceId)).length + 1; next > 0; next--) {
    const isInFile = (reject: Reject): boolean =>
      isChosen(reject) &&
      textOf(reject) !== null &&
      !(reject.replay?.state === "resolved" && reject.replay.number < next);
    let size = 0;
    async function* exported(): AsyncGenerator<Reject> {
      for await (const reject of all(store.database)) if (isInFile(reject)) yield reject;
    }
    for await (const reject of exported()) size += sizeOf(reject);
    if (size === 0) continue;
    const { first } = await survey(exported(), shared);
    const open = (): Promise<CorrectedFile> => CorrectedFile.open(path, first, scope);
    const { least, most } = await closeAfter(await open(), (file) => file.measure());
    sizes.push(`it has ${least} ${first.spelling?.hex ? "bytes" : "lines"} of records, and they have ${size}`);
    if (size < least || size > most) continue;
    const lookalikes = new Lookalikes();
    for await (const reject of all(store.database)) lookalikes.add(reject);
    return paired({ path, all, isChosen: isInFile }, open, lookalikes);
  }
  throw misfit(path, sizes[0] ?? "there are none");
}

/** Gives each reject the record in its place. One that came from elsewhere would be posted twice, or in another's name. */
function paired(
  { path, all, isChosen }: FileRequest,
  open: () => Promise<CorrectedFile>,
  lookalikes: Lookalikes,
): Choice {
  return async function* (source) {
    const load = async (id: number): Promise<Reject | undefined> => {
      for await (const reject of all(source, [id])) if (reject.id === id) return reject;
      return undefined;
    };
    const rivalOf = lookalikes.rivalFinder();
    const file = await open();
    try {
      for await (const reject of all(source)) {
        const text = isChosen(reject) ? await file.take(reject) : undefined;
        if (text !== undefined && text !== textOf(reject)) {
          const where = `the record in the place of ${nameOf(reject)}`;
          if (reject.replay?.state === "resolved")
            throw misfit(path, `${where} is not the one with which that was resolved`);
          const other = await lookalikes.nearerTo(text, reject, load);
          if (other) {
            throw misfit(
              path,
              `${where} is more like ${nameOf(other)}, so lines seem to have been moved, copied or deleted. ` +
                "If it is right, correct that one reject in the dashboard, or by its id",
            );
          }
          const rival = rivalOf(text, reject);
          if (rival) {
            throw new JobOperationError(
              `In ${path}, ${where} keeps nothing that tells it from the one in the place of ${nameOf(rival)}, so they may ` +
                "have changed places. Correct one of them in each replay, or correct them in the dashboard or by their ids.",
            );
          }
        }
        yield { reject, isChosen: text !== undefined, text };
      }
      if ((await file.measure()).least > 0) throw misfit(path, "they have changed meanwhile");
    } finally {
      await file.close();
    }
  };
}

function nameOf({ id, line }: Reject): string {
  return `reject ${id}${line === null ? "" : ` (line ${line} of its source)`}`;
}
