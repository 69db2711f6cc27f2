import { setFlagsFromString } from "node:v8";

const FLAGS = [
  // Items live for one chunk. Seeing a whole chunk survive a collection, V8 may decide to allocate all later ones as
  // old, which doubles the memory and slows the step.
  "--no-allocation-site-pretenuring",
  // Few objects survive a scavenge, so parallel GC threads would only compete with the database for the cores.
  "--no-parallel-scavenge",
  // So would optimising the code that runs once for each chunk, which Node 20 does early. Later versions lack this flag.
  ...(process.versions.node.startsWith("20.") ? ["--interrupt-budget=300000"] : []),
];

/**
 * Fits V8 to batch work. Only the command line may do this, since the flags hold for the process. It waits until the
 * job is under way, because changed flags make Node compile its own modules without their cache.
 */
export function tuneV8Soon(): void {
  setTimeout(() => FLAGS.forEach((flag) => setFlagsFromString(flag)), 20).unref();
}
