import type { Job } from "../../definition/job.ts";
import { instanceKey, type JobParameter } from "../../domain/job-parameters.ts";
import { JobParametersError } from "../../errors/errors.ts";
import type { MismatchRemedy } from "../../repository/checkpoints/target-checkpoint.ts";
import { searchExecutions } from "../../repository/history/execution-search.ts";
import { findExecutions, loadParameters } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";
import { assignWork, mayHaveWritten, instancesOf } from "../../repository/launches/work.ts";
import { hidePasswords, replaceStrings } from "../../secrets/credentials.ts";
import { workKeys } from "./work-keys.ts";

/**
 * Decides for a launch that differs from an earlier one only in credentials, which are part of an instance's key. Another
 * password is the same work. Another token may be a renewed one or another customer's, so it is refused where a second
 * instance could repeat what an unfinished one has written.
 */
export async function followRenewal(
  store: Store,
  job: Job,
  parameters: readonly JobParameter[],
  onMismatch: MismatchRemedy | undefined,
): Promise<void> {
  const identifying = parameters.filter((each) => each.identifying);
  const hidden = identifying.filter(({ hiddenText }) => hiddenText !== undefined);
  const tokens = hidden.filter((each) => !hidesOnlyPasswords(each));
  // A token that is a parameter of its own is meant to tell instances apart.
  if (hidden.length === 0 || tokens.some(({ text }) => text === "***")) return;
  const work = { jobName: job.name, keys: [...new Set([instanceKey(parameters), ...workKeys(parameters)])] };
  if ((await instancesOf(store, work)).length > 0) return;

  const texts = Object.fromEntries(identifying.map(({ name, text }) => [name, text]));
  const [last] = await findExecutions(store, await searchExecutions(store, { job: job.name, parameters: texts }, 1));
  const stored = (last && (await loadParameters(store, [last.id])).get(last.id)) ?? [];
  if (!last || stored.filter((each) => each.identifying).length !== identifying.length) return;
  if (tokens[0]) {
    const isOver = last.status === "COMPLETED" || last.status === "ABANDONED";
    if (isOver || !(await mayHaveWritten(store, last.instance.id))) return;
    if (onMismatch !== "adopt") {
      throw new JobParametersError(
        `Execution ${last.id} is unfinished, and differs from this launch only by a credential in "${tokens[0].name}". ` +
          "If that has been renewed, launch with --on-mismatch adopt to resume it. If this is other work, finish or " +
          "abandon that first, or give the job a parameter that tells the two apart.",
      );
    }
  }
  await assignWork(store, work, last.instance.key);
}

function hidesOnlyPasswords({ name, text, hiddenText = "", hiddenType }: JobParameter): boolean {
  if (text === "***") return /pwd$/i.test(name);
  return text === (hiddenType === "encoded" ? replaceStrings(hiddenText, hidePasswords) : hidePasswords(hiddenText));
}
