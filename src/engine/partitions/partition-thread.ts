import { readSecrets, storedParameters } from "../../definition/job.ts";
import { importJob } from "../../definition/step-address.ts";
import { openRepository, storeOf } from "../../repository/job-repository.ts";
import { exitDelays } from "../../runtime/exit-delay.ts";
import { Abort, Cancellation } from "../abort.ts";
import { packError } from "../threads/crossing.ts";
import { serveThread } from "../threads/thread.ts";
import type { PartitionCalls, PartitionRequest } from "./partition-handler.ts";
import { partitionedStepOf, runPartition, type PartitionHost } from "./partition-run.ts";

// Where each thread of a partitioned step with `workers: { threads }` starts.

const stopping = new Abort();
let host: Omit<PartitionHost, "signal"> | undefined;

const parent = serveThread({
  async run(request, signal) {
    host ??= await setUp(request);
    const result = stopping.signal.aborted ? undefined : await runPartition({ ...host, signal }, request.offer);
    return result && { status: result.status, error: packError(result.error) };
  },
  stop: () => stopping.abort(new Cancellation("The step was asked to stop.")),
  close: () => exitDelays().then(() => host?.store.close()),
} satisfies PartitionCalls);

async function setUp({
  repository,
  address,
  code,
  instance,
}: PartitionRequest): Promise<Omit<PartitionHost, "signal">> {
  const { params } = address;
  const job = await importJob(address, code);
  // Each thread has its own list of secrets to hide in logs. These two calls fill it.
  readSecrets(job);
  storedParameters(job, params);
  const step = partitionedStepOf(job, params, address.step);
  const store = storeOf(await openRepository(...repository));
  const { listeners = [] } = job;
  return { store, job, params, step, instance, listeners, log: parent.log, stopping: stopping.signal };
}
