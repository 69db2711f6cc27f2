import { setFlagsFromString } from "node:v8";

/**
 * Fits V8's garbage collector to batch work. Only the command line may do this, since the flags hold for the process.
 * It waits until the job is under way, because changed flags make Node compile its own modules without their cache.
 */
export function tuneHeapSoon(): void {
  setTimeout(tuneHeap, 20).unref();
}

function tuneHeap(): void {
  // Items live for one chunk. Seeing a whole chunk survive a collection, V8 may decide to allocate all later ones as
  // old, which doubles the memory and slows the step.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // Few objects survive a scavenge, so parallel GC threads would only compete with the database for the cores.
  setFlagsFromString("--no-parallel-scavenge");
}
