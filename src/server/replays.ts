import { JobOperationError } from "../domain/launch-errors.ts";
import { registeredJob } from "../operations/job-runner.ts";
import { jobToReplay, planReplay } from "../operations/replay/plan.ts";
import { completedExecution, replayIn } from "../repository/replays.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import type * as Api from "./api-types.ts";
import { invalidRequest, readBody } from "./http.ts";
import type { Services } from "./routes.ts";

/** The corrections are stored before the job starts, so that they are on no command line and outlast a kill. */
export async function startReplay({ store, runner }: Services, id: number, request: Request): Promise<Api.Launched> {
  const asked = readReplay(await readBody(request));
  const { job: name } = await jobToReplay(store, id);
  const { number } = await planReplay(store, registeredJob(runner.jobs, name), id, asked);
  return { executionId: (await runner.replay(name, id, number)).executionId };
}

function readReplay(body: Record<string, unknown>): Api.ReplayRequest {
  const { step = "", rejects = [], alone = false, ...others } = body;
  const isReject = (each: unknown): boolean => {
    const { id, text = "", ...rest } = isPlainObject(each) ? each : {};
    return Number.isSafeInteger(id) && typeof text === "string" && Object.keys(rest).length === 0;
  };
  const isWellFormed =
    typeof step === "string" &&
    !step.includes("\0") &&
    typeof alone === "boolean" &&
    Array.isArray(rejects) &&
    rejects.every(isReject);
  if (isWellFormed && Object.keys(others).length === 0) return body;
  throw invalidRequest(
    'A replay is { }, with perhaps "step": name, "rejects": [{ "id": 1, "text": "…" }] and "alone": true, and no more.',
  );
}

export async function replayTerms(
  { store, runner, readOnly }: Services,
  id: number,
  instanceId: number,
): Promise<Pick<Api.RejectPage, "mayReplay" | "originalId">> {
  try {
    const replay = await replayIn(store, store.database, instanceId);
    if (replay)
      return { mayReplay: false, originalId: await completedExecution(store, store.database, replay.originalId) };
    return { mayReplay: !readOnly && runner.jobs.has((await jobToReplay(store, id)).job), originalId: null };
  } catch (error) {
    // The instance has not completed.
    if (error instanceof JobOperationError) return { mayReplay: false, originalId: null };
    throw error;
  }
}
