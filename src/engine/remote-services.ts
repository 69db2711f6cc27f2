import type { RemoteWorkers } from "../definition/remote-workers.ts";
import type { Crew } from "./partitions/crew.ts";
import type { StepRun } from "./step-run.ts";
import type { Transport } from "./threads/transport.ts";

/** What `remote()` gives the engine, which knows nothing of queues. */
export interface RemoteServices extends RemoteWorkers {
  readonly crew: Crew;
  transport(run: StepRun): Promise<Transport>;
}

export function remoteServices(workers: RemoteWorkers): RemoteServices {
  // A definition cannot name the engine's types, and only `remote()` makes these.
  return workers as RemoteServices;
}
