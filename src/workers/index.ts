export { enqueue, type EnqueueOptions } from "./enqueue.ts";
export { onWorker, remote, type RemoteOptions } from "./remote.ts";
export { startWorker, type RunningWorker, type WorkerOptions } from "./worker.ts";
