import type { FlowGraph } from "../definition/flow-graph.ts";
import type { JobListener } from "../definition/listeners.ts";
import type { Ownership } from "../repository/ownership.ts";

/** A partition that runs in another thread or process has a recorder of its own, without a graph. */
export function recordHistory(_ownership: Ownership, _graph?: FlowGraph): JobListener {
  return {};
}
